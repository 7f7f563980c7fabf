// Numbers the distinct keys that it is given, from 0. Zeroed, it is empty.
#pragma once

#include "base/vec.h"
#include "table/index.h"

enum {
    KP_SPE_KEY_WORDS = 5
};

struct kp_spe_key {
    uint64_t words[KP_SPE_KEY_WORDS];
};

struct kp_spe_codebook {
    struct kp_index index;
    KP_VEC(struct kp_spe_key) keys; // by code
};

struct kp_spe_lookup {
    const struct kp_spe_key *keys;
    struct kp_spe_key wanted;
};

static inline bool kp_spe_key_matches(const void *context, uint32_t id)
{
    const struct kp_spe_lookup *lookup = context;
    uint64_t differences = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < KP_SPE_KEY_WORDS; i++)
        differences |= lookup->keys[id - 1].words[i] ^ lookup->wanted.words[i];
    return differences == 0;
}

static inline uint32_t kp_spe_code_of(struct kp_spe_codebook *book, struct kp_spe_key key)
{
    static const uint64_t FACTORS[KP_SPE_KEY_WORDS] = {1, 0xd6e8feb86659fd93, 0xa0761d6478bd642f,
                                                       0xe7037ed1a0b428db, 0x8ebc6af09c88c6e3};
    uint64_t sum = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < KP_SPE_KEY_WORDS; i++)
        sum += key.words[i] * FACTORS[i];
    uint32_t fresh = (uint32_t)book->keys.count + 1;
    uint32_t id = kp_index_intern(&book->index, kp_hash_u64(sum), fresh, kp_spe_key_matches,
                                  &(struct kp_spe_lookup){book->keys.items, key});
    if (id == fresh)
        KP_VEC_PUSH(&book->keys, key);
    return id - 1;
}

static inline void kp_spe_codebook_free(struct kp_spe_codebook *book)
{
    kp_index_free(&book->index);
    KP_VEC_FREE(&book->keys);
}
