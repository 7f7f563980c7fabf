// A node of the tree in which a store keeps its stacks.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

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

// Little-endian numbers that lie `stride` bytes apart.
struct kp_link_numbers {
    const uint8_t *bytes;
    size_t stride;
    uint32_t mask;
};

// All the links of a store, packed or not.
struct kp_stack_links {
    struct kp_link_numbers callers;
    struct kp_link_numbers frames;
};

static inline uint32_t kp_link_number(const struct kp_link_numbers *numbers, uint32_t index)
{
    uint32_t value;
    memcpy(&value, numbers->bytes + index * numbers->stride, sizeof(value));
    return value & numbers->mask;
}

static inline struct kp_stack_link kp_link_at(const struct kp_stack_links *links, uint32_t stack)
{
    return (struct kp_stack_link){kp_link_number(&links->callers, stack),
                                  kp_link_number(&links->frames, stack)};
}
