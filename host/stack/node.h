// A node of the tree in which a store keeps its stacks.
#pragma once

#include <stdint.h>

// The innermost frame of a stack, and the stack that it was called from.
struct kp_stack_node {
    uint64_t ip;
    uint32_t caller;
    uint32_t location;
};

// The same as a store keeps it: each distinct address and location is a frame, with an id.
struct kp_stack_link {
    uint32_t caller;
    uint32_t frame;
};
