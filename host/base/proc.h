// Finds the directory of /proc that shows a process's memory, files and namespaces.
#pragma once

#include <sys/types.h>

// /proc/PID is the first thread's, and shows none of those once that thread has exited. This gives
// `pid`, or in that case the id of a thread that lives, to be used in its place.
pid_t kp_proc_live_thread(pid_t pid);
