// How large a sampler's buffers in the kernel are.
#pragma once

#include "sources/sample/request.h"

// Sets the group's `ring_sizes`, by its `layout`.
bool kp_sample_size_rings(struct kp_sample_group *group, const struct kp_sample_request *request,
                          struct kp_error *err);

// Of the ring through which a program sends all CPUs' stacks. The group must still ask for dumps.
size_t kp_sample_stack_ring_bytes(const struct kp_sample_group *group,
                                  const struct kp_sample_request *request);
