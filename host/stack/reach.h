// Finds which of a store's stacks and frames some rows go through.
#pragma once

#include "stack/store.h"

// Both arrays are by id.
struct kp_stack_reach {
    bool *has_stack; // of the rows, and their callers
    bool *has_frame;
};

// Of the `count` stacks at `ids`. The empty stack and its frame are never had.
struct kp_stack_reach kp_reach_of(const struct kp_stacks *stacks, const uint32_t *ids,
                                  size_t count);
void kp_reach_free(struct kp_stack_reach *reach);

// Symbolizes its frames together, and gives kp_symbolizer_locate's numbers by frame, for the caller
// to free.
uint32_t *kp_reach_locate(const struct kp_stack_reach *reach, struct kp_stacks *stacks,
                          bool with_frames);

#define KP_AUTO_REACH KP_CLEANUP(kp_reach_free)
