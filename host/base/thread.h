#pragma once

#include <pthread.h>

// Starts a thread that takes no signals, which are the loop thread's. Returns 0 or an errno.
int kp_thread_start(pthread_t *thread, void *(*function)(void *context), void *context);
