// Numbers the distinct keys that it is given, from 0. Zeroed, it is empty.
#pragma once

#include "base/vec.h"
#include "table/index.h"

enum {
    KP_SPE_KEY_WORDS = 4,
    KP_SPE_BATCH = 128,
};

struct kp_spe_key {
    uint64_t words[KP_SPE_KEY_WORDS];
};

struct kp_spe_codebook {
    struct kp_index index;
    KP_VEC(struct kp_spe_key) keys; // by code
};

uint32_t kp_spe_code_of(struct kp_spe_codebook *book, struct kp_spe_key key);
// The same for up to KP_SPE_BATCH keys, whose cache misses then overlap.
void kp_spe_codes_of(struct kp_spe_codebook *book, const struct kp_spe_key *keys, size_t count,
                     uint32_t *codes);

void kp_spe_codebook_free(struct kp_spe_codebook *book);
