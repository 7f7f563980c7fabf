// What chains.c remembers between samples: the last call chain of each thread, and the locations
// of recent code. Its ids are those of one store. Zeroed, it is empty.
#pragma once

#include "stack/interner.h"

enum {
    KP_CHAIN_THREADS = KP_INTERNER_THREADS, // more threads share slots
    KP_CHAIN_PAGES = 4096,
};

struct kp_last_chain {
    uint64_t code_version; // of its space
    bool is_truncated;
    size_t reusable;     // so many of its outermost addresses are returns that always mean the same
    size_t capacity;     // of the array
    uint64_t *addresses; // stored backward from the end, so that they are in a record's order
};

// The mapping that a page of code lies in.
struct kp_known_code {
    uint64_t start;
    uint64_t size; // 0 if the slot is free
    uint64_t key;  // the code_version of its space, and whether `location` is that of returns
    uint32_t location;
};

struct kp_last_chains {
    // These are made at first use.
    struct kp_last_chain *threads;
    struct kp_known_code *pages;
    struct kp_stack_interner *interner;
    uint32_t kernel_returns; // a location
};

void kp_last_chains_forget(struct kp_last_chains *chains);
void kp_last_chains_free(struct kp_last_chains *chains);
