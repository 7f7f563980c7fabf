// The limit on descriptors: the host needs one per thread, CPU and event.
#pragma once

#include "base/error.h"

#include <sys/types.h>

// Raises the soft limit to the hard one. It goes before the first thread is started.
void kp_limits_raise_descriptors(void);

// Fails with "cannot ACTION" unless `count` are free. It goes before work that would take a
// shortage for something else: libbpf, for good, for a feature that the kernel lacks.
bool kp_limits_need_descriptors(size_t count, const char *action, struct kp_error *err);

// Fails if too few are free for the host to start. libuv would abort without a word.
bool kp_limits_check_descriptors(struct kp_error *err);

// Gives `pid` the limits on descriptors and locked memory that the host started with. Programs that
// call select() depend on the first.
void kp_limits_restore_descriptors(pid_t pid);
