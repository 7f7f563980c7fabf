// Merges paths of frames into a tree of calls, given a label for each function at a frame.
#pragma once

#include "base/vec.h"
#include "stack/reach.h"

// One of the functions at a frame.
struct kp_call_step {
    uint32_t label;
    uint32_t inlined : 31; // the step of the function that it has inlined there, or 0
    uint32_t kernel : 1;
};

// The first paths are the stacks of a store, and the first frames its frames. After those comes
// a path of one frame for each lone address.
struct kp_call_paths {
    struct kp_stack_links links;
    uint32_t stack_count;
    uint32_t frame_count;
    struct kp_stack_reach reach; // the stacks to merge
    size_t address_count;
    // By frame its outermost function, and after those the inlined ones.
    KP_VEC(struct kp_call_step) steps;
};

// All the paths that have the same labels.
struct kp_call {
    uint32_t caller;
    uint32_t label;
    uint32_t depth : 31;
    uint32_t kernel : 1;
};

// Gives the calls, for the caller to free: first a root of depth 0 without a label, then each call
// before its callees, and those in order of label. Replaces the paths at `ids` by their calls.
// Any thread may run it.
struct kp_call *kp_calls_merge(const struct kp_call_paths *paths, size_t label_count,
                               size_t *call_count, uint32_t *ids, size_t count);
