// A bounded cache of the stacks that call chains came to, by their hashes, which are never 0.
// Zeroed, it is empty.
#pragma once

#include "base/memory.h"
#include "unwind/unwind.h"

#include <string.h>

enum {
    KP_CHAIN_SETS = 16384,
    KP_CHAIN_SET_BYTES = 64, // a cache line
};

struct kp_known_chain {
    uint64_t hash;
    uint32_t stack;
    enum kp_unwind_end end;
};

struct kp_chain_set {
    struct kp_known_chain
        chains[KP_CHAIN_SET_BYTES / sizeof(struct kp_known_chain)]; // latest first
};

struct kp_known_chains {
    char *block;
    struct kp_chain_set *sets; // within it
};

// The top 16 bits of a hash play no part here.
static inline struct kp_chain_set *kp_chain_set_of(const struct kp_known_chains *known,
                                                   uint64_t hash)
{
    return &known->sets[(hash >> 1) % KP_CHAIN_SETS];
}

// Starts to fetch from memory what looking that up will need.
static inline void kp_known_chains_expect(const struct kp_known_chains *known, uint64_t hash)
{
    if (known->sets)
        __builtin_prefetch(kp_chain_set_of(known, hash));
}

// NULL if it is not known. Valid until the next addition.
static inline const struct kp_known_chain *kp_known_chains_find(const struct kp_known_chains *known,
                                                                uint64_t hash)
{
    const struct kp_chain_set *set = known->sets ? kp_chain_set_of(known, hash) : NULL;
    for (size_t i = 0; set && i < KP_COUNT(set->chains); i++) {
        if (set->chains[i].hash == hash)
            return &set->chains[i];
    }
    return NULL;
}

static inline void kp_known_chains_add(struct kp_known_chains *known, struct kp_known_chain chain)
{
    if (!known->sets) {
        known->block = kp_alloc(KP_CHAIN_SETS + 1, KP_CHAIN_SET_BYTES);
        known->sets =
            (struct kp_chain_set *)(known->block + -(uintptr_t)known->block % KP_CHAIN_SET_BYTES);
    }
    struct kp_chain_set *set = kp_chain_set_of(known, chain.hash);
    memmove(set->chains + 1, set->chains, sizeof(*set) - sizeof(chain));
    set->chains[0] = chain;
}

static inline void kp_known_chains_free(struct kp_known_chains *known)
{
    free(known->block);
    *known = (struct kp_known_chains){0};
}
