// Stacks made of names, for sources that have no addresses. Each distinct frame gets an offset in a
// stored module, so that such stacks are symbolized, merged and saved like any other.
// For the loop thread only.
#pragma once

#include "stack/store.h"
#include "symbol/names.h"

// One address of a stack.
struct kp_named_site {
    const struct kp_source_frame *frames; // from the innermost inlined one; each has a `func`
    size_t frame_count;                   // from 1 to KP_MAX_INLINE_FRAMES
    const char *module;
    enum kp_code_kind kind;
    uint64_t ip;    // 0 makes one up
    uint64_t vaddr; // 0 if unknown
};

// The store for the next stack, borrowed until the next call. A full one gives way to a new one.
struct kp_stacks *kp_named_stacks(void);

// The id in that store of the stack in which `caller` goes on to `site`.
uint32_t kp_named_stacks_push(uint32_t caller, const struct kp_named_site *site);
