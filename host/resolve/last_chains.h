// What chains.c remembers between samples: the last call chain of each thread, and the frames of
// recent return addresses. Its ids are those of one store. Zeroed, it is empty.
#pragma once

#include "base/memory.h"

#include <stdint.h>

enum {
    KP_CHAIN_THREADS = 64, // more threads share slots
    KP_CHAIN_RETURNS = 16384,
};

// Its arrays are by depth, outermost first.
struct kp_last_chain {
    uint64_t version;    // of its space
    uint32_t root;       // the stack that it was called from: 0, or the mark of a truncated one
    size_t reusable;     // so many of its addresses are returns that mean the same at any time
    size_t capacity;     // of the arrays
    uint64_t *addresses; // stored backward from the end, so that they are in a record's order
    uint32_t *frames;
    uint32_t *stacks;
};

struct kp_known_return {
    uint64_t address;
    uint32_t version; // of its space
    uint32_t frame;   // 0 if the slot is free
};

struct kp_last_chains {
    struct kp_last_chain *threads; // both are made at first use
    struct kp_known_return *returns;
    uint32_t truncated; // 0 until it is needed
};

void kp_last_chains_forget(struct kp_last_chains *chains);
void kp_last_chains_free(struct kp_last_chains *chains);
