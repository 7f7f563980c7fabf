#include "table/encoder.h"

// A key that is not in its first slot costs a second look-up. So up to this many slots, few
// of them are used.
#define MOST_SPARSE_SLOTS (1 << 18)
#define SLOTS_A_KEY 6

// A key may be any struct of that size.
typedef uint64_t __attribute__((may_alias)) word;

KP_INLINED bool are_equal(const word *a, const word *b, size_t words)
{
    uint64_t differences = a[0] ^ b[0];
    if (words > 1)
        differences |= a[1] ^ b[1];
    if (words > 2)
        differences |= (a[2] ^ b[2]) | (a[3] ^ b[3]);
    return differences == 0;
}

KP_INLINED uint64_t hash_of(const word *key, size_t words)
{
    uint64_t sum = key[0];
    if (words > 1)
        sum += key[1] * 0xd6e8feb86659fd93;
    if (words > 2)
        sum += key[2] * 0xa0761d6478bd642f + key[3] * 0xe7037ed1a0b428db;
    return kp_hash_u64(sum);
}

struct lookup {
    const struct kp_encoder *encoder;
    const word *key;
};

static bool matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    size_t words = lookup->encoder->key_words;
    return are_equal(&lookup->encoder->words.items[(id - 1) * words], lookup->key, words);
}

static uint32_t intern(struct kp_encoder *encoder, const word *key)
{
    struct kp_index *index = &encoder->index;
    if (index->count * SLOTS_A_KEY >= index->capacity && index->capacity < MOST_SPARSE_SLOTS)
        kp_index_grow(index);
    size_t words = encoder->key_words, used = encoder->words.count;
    if (used == encoder->words.capacity) {
        encoder->words.capacity = 4 * KP_MAX(used, words);
        encoder->words.items =
            kp_move_dense(encoder->words.items, used, encoder->words.capacity, sizeof(word));
    }
    uint32_t fresh = (uint32_t)index->count + 1;
    uint32_t id =
        kp_index_intern(index, hash_of(key, words), fresh, matches, &(struct lookup){encoder, key});
    for (size_t i = 0; id == fresh && i < words; i++)
        encoder->words.items[encoder->words.count++] = key[i];
    return id - 1;
}

// Guesses that each key is the one in its first slot, and then checks the guesses.
KP_INLINED void encode(struct kp_encoder *encoder, const word *keys, size_t count, uint32_t *codes,
                       size_t words)
{
    const struct kp_index_slot *slots = encoder->index.slots;
    size_t mask = encoder->index.capacity - 1;
    for (size_t i = 0; i < count; i++) {
        codes[i] = (uint32_t)(hash_of(&keys[i * words], words) & mask);
        __builtin_prefetch(&slots[codes[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t id = slots[codes[i]].id;
        codes[i] = id - (id > 0);
        __builtin_prefetch(&encoder->words.items[codes[i] * words]);
    }
    uint32_t wrong[KP_ENCODER_BATCH];
    size_t wrong_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        wrong[wrong_count] = i;
        wrong_count += !are_equal(&encoder->words.items[codes[i] * words], &keys[i * words], words);
    }
    for (const uint32_t *i = wrong; i < wrong + wrong_count; i++)
        codes[*i] = intern(encoder, &keys[*i * words]);
}

void kp_encoder_encode(struct kp_encoder *encoder, const void *keys, size_t count, uint32_t *codes)
{
    // So that code 0 is a guess that can be checked.
    if (encoder->index.count == 0 && count > 0)
        intern(encoder, keys);
    for (size_t at = 0; at < count; at += KP_ENCODER_BATCH) {
        const word *batch = (const word *)keys + at * encoder->key_words;
        if (encoder->key_words == 1)
            encode(encoder, batch, KP_MIN(count - at, KP_ENCODER_BATCH), codes + at, 1);
        else if (encoder->key_words == 2)
            encode(encoder, batch, KP_MIN(count - at, KP_ENCODER_BATCH), codes + at, 2);
        else
            encode(encoder, batch, KP_MIN(count - at, KP_ENCODER_BATCH), codes + at, 4);
    }
}

void kp_encoder_find(const struct kp_encoder *encoder, const void *keys, size_t count,
                     uint32_t *codes)
{
    const size_t words = encoder->key_words;
    const word *all = keys;
    for (size_t i = 0; i < count; i++)
        kp_index_expect(&encoder->index, hash_of(&all[i * words], words));
    for (size_t i = 0; i < count; i++) {
        uint32_t id = kp_index_guess(&encoder->index, hash_of(&all[i * words], words));
        if (id)
            __builtin_prefetch(&encoder->words.items[(id - 1) * words]);
    }
    for (size_t i = 0; i < count; i++) {
        struct lookup lookup = {encoder, &all[i * words]};
        codes[i] = kp_index_find(&encoder->index, hash_of(lookup.key, words), matches, &lookup) - 1;
    }
}

void kp_encoder_free(struct kp_encoder *encoder)
{
    kp_index_free(&encoder->index);
    KP_VEC_FREE(&encoder->words);
}
