// How large a sampler's buffers in the kernel are. `attr` is the layout of its samples, and `asked`
// the script's size for each CPU, or 0.
#pragma once

#include "perf/rings.h"

bool kp_sample_size_rings(struct kp_ring_sizes *sizes, const struct perf_event_attr *attr,
                          const struct kp_cpuset *cpus, size_t asked, struct kp_error *err);

// Of the ring through which a program sends all CPUs' stacks. `attr` must still ask for dumps.
size_t kp_sample_stack_ring_bytes(const struct perf_event_attr *attr, const struct kp_cpuset *cpus,
                                  size_t asked);
