// The limit on descriptors: the host needs one per thread, CPU and event.
#pragma once

#include "base/error.h"

#include <sys/types.h>

// Raises the soft limit to the hard one.
void kp_limits_raise_descriptors(void);

// Fails if too few are free for the host to start. libuv would abort without a word.
bool kp_limits_check_descriptors(struct kp_error *err);

// Gives `pid` the limit that the host started with: programs that call select() depend on it.
void kp_limits_restore_descriptors(pid_t pid);
