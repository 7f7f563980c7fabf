// Numbers the distinct keys that it is given, from 0. It takes them a batch at a time, so that
// their cache misses overlap.
#pragma once

#include "base/vec.h"
#include "table/index.h"

enum {
    KP_ENCODER_BATCH = 128
};

// Zero it, and set `key_words` to 1, 2 or 4.
struct kp_encoder {
    size_t key_words;
    struct kp_index index;
    KP_VEC(uint64_t) words; // of the keys, by code
};

// Sets the codes of `count` keys, which lie one after another.
void kp_encoder_encode(struct kp_encoder *encoder, const void *keys, size_t count, uint32_t *codes);

// The same for a batch, but a key that it lacks is not added, and gets UINT32_MAX. Several threads
// may do this at once.
void kp_encoder_find(const struct kp_encoder *encoder, const void *keys, size_t count,
                     uint32_t *codes);

static inline uint32_t kp_encoder_code(struct kp_encoder *encoder, const void *key)
{
    uint32_t code;
    kp_encoder_encode(encoder, key, 1, &code);
    return code;
}

static inline size_t kp_encoder_count(const struct kp_encoder *encoder)
{
    return encoder->index.count;
}

static inline void kp_encoder_key(const struct kp_encoder *encoder, size_t code, void *key)
{
    memcpy(key, &encoder->words.items[code * encoder->key_words],
           encoder->key_words * sizeof(uint64_t));
}

// Leaves it empty.
void kp_encoder_free(struct kp_encoder *encoder);
