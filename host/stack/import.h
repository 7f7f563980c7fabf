// Copies stacks from one store to another. For the loop thread only.
#pragma once

#include "stack/store.h"

// The ids in `to` of what those of `from` mean. 0 stays 0.
uint32_t kp_stacks_import_location(struct kp_stacks *to, const struct kp_stacks *from, uint32_t id);
// A series of calls for the same two stores costs about as much as the frames that differ.
uint32_t kp_stacks_import(struct kp_stacks *to, const struct kp_stacks *from, uint32_t stack);
