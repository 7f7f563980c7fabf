#include "record/spe/codebook.h"

struct lookup {
    const struct kp_spe_key *keys;
    const struct kp_spe_key *wanted;
};

static inline bool matches(const void *context, uint32_t id)
{
    const struct lookup *lookup = context;
    const uint64_t *a = lookup->keys[id - 1].words, *b = lookup->wanted->words;
    return ((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3])) == 0;
}

static inline uint32_t hash_of(const struct kp_spe_key *key)
{
    const uint64_t *words = key->words;
    return (uint32_t)kp_hash_u64(words[0] + words[1] * 0xd6e8feb86659fd93 +
                                 words[2] * 0xa0761d6478bd642f + words[3] * 0xe7037ed1a0b428db);
}

static uint32_t intern(struct kp_spe_codebook *book, const struct kp_spe_key *key, uint32_t hash)
{
    // A key that is not in its first slot costs a mispredicted branch, so few slots are used.
    if (book->index.count * 8 >= book->index.capacity && book->index.capacity < 1 << 20)
        kp_index_grow(&book->index);
    uint32_t fresh = (uint32_t)book->keys.count + 1;
    uint32_t id = kp_index_intern(&book->index, hash, fresh, matches,
                                  &(struct lookup){book->keys.items, key});
    if (id == fresh)
        KP_VEC_PUSH(&book->keys, *key);
    return id - 1;
}

uint32_t kp_spe_code_of(struct kp_spe_codebook *book, struct kp_spe_key key)
{
    return intern(book, &key, hash_of(&key));
}

void kp_spe_codes_of(struct kp_spe_codebook *book, const struct kp_spe_key *keys, size_t count,
                     uint32_t *codes)
{
    if (book->keys.count == 0 && count > 0)
        kp_spe_code_of(book, keys[0]);
    // First each key's first slot is guessed to be its own. A free one stands for the first key.
    const struct kp_index_slot *slots = book->index.slots;
    size_t mask = book->index.capacity - 1;
    uint32_t ids[KP_SPE_BATCH];
    for (size_t i = 0; i < count; i++) {
        uint32_t id = slots[hash_of(&keys[i]) & mask].id;
        ids[i] = KP_MAX(id, 1);
        __builtin_prefetch(&book->keys.items[ids[i] - 1]);
    }
    for (size_t i = 0; i < count; i++) {
        bool is_right = matches(&(struct lookup){book->keys.items, &keys[i]}, ids[i]);
        codes[i] = is_right ? ids[i] - 1 : kp_spe_code_of(book, keys[i]);
    }
}

void kp_spe_codebook_free(struct kp_spe_codebook *book)
{
    kp_index_free(&book->index);
    KP_VEC_FREE(&book->keys);
}
