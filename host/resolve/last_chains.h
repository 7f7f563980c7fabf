// What chains.c remembers between samples: the last call chain of each thread. Its ids are those of
// one store. Zeroed, it is empty.
#pragma once

#include "resolve/known_chains.h"
#include "stack/interner.h"

enum {
    KP_CHAIN_THREADS = KP_INTERNER_THREADS, // more threads share slots
    KP_QUEUED_CHAINS = 4096,
};

struct kp_last_chain {
    uint64_t code_version; // of its space
    bool is_truncated;
    size_t reusable;     // so many of its outermost addresses are returns that always mean the same
    size_t capacity;     // of the array
    uint64_t *addresses; // stored backward from the end, so that they are in a record's order
};

struct kp_last_chains {
    // These are made at first use.
    struct kp_last_chain *threads;
    struct kp_stack_interner *interner;
    struct kp_known_chain *queued; // by hash; each `stack` is an index among those that are queued
    uint32_t queued_count;
    uint64_t series;         // how often those have been taken
    uint32_t kernel_returns; // a location
};

void kp_last_chains_forget(struct kp_last_chains *chains);
void kp_last_chains_free(struct kp_last_chains *chains);
