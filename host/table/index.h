// A hash index over items that its owner numbers and stores, at 8 bytes a slot. Zeroed, it is
// empty.
#pragma once

#include "base/hash.h"

#include <stdbool.h>

struct kp_index_slot {
    uint32_t hash;
    uint32_t id; // 0 if free
};

struct kp_index {
    struct kp_index_slot *slots;
    size_t capacity; // 0 or a power of two
    size_t count;
};

void kp_index_grow(struct kp_index *index);
void kp_index_free(struct kp_index *index);

// The id of the item for which `matches` holds. If there is none, `fresh`, which is not 0, is
// entered and returned.
static inline uint32_t kp_index_intern(struct kp_index *index, uint64_t hash, uint32_t fresh,
                                       bool (*matches)(const void *wanted, uint32_t id),
                                       const void *wanted)
{
    if (index->count * 3 >= index->capacity * 2)
        kp_index_grow(index);
    for (size_t at = (uint32_t)hash;; at++) {
        struct kp_index_slot *slot = &index->slots[at & (index->capacity - 1)];
        if (!slot->id) {
            *slot = (struct kp_index_slot){(uint32_t)hash, fresh};
            index->count++;
            return fresh;
        }
        if (slot->hash == (uint32_t)hash && matches(wanted, slot->id))
            return slot->id;
    }
}

// The same, but it enters nothing, and gives 0 if there is none.
static inline uint32_t kp_index_find(const struct kp_index *index, uint64_t hash,
                                     bool (*matches)(const void *wanted, uint32_t id),
                                     const void *wanted)
{
    for (size_t at = (uint32_t)hash; index->count; at++) {
        const struct kp_index_slot *slot = &index->slots[at & (index->capacity - 1)];
        if (!slot->id || (slot->hash == (uint32_t)hash && matches(wanted, slot->id)))
            return slot->id;
    }
    return 0;
}

// Starts to fetch from memory what looking that hash up will need.
static inline void kp_index_expect(const struct kp_index *index, uint64_t hash)
{
    if (index->slots)
        __builtin_prefetch(&index->slots[(uint32_t)hash & (index->capacity - 1)]);
    // gcc drops a call that does nothing but prefetch.
    __asm__ volatile("");
}

// The id that a look-up of that hash would try first, or 0: its item is worth fetching.
static inline uint32_t kp_index_guess(const struct kp_index *index, uint64_t hash)
{
    return index->slots ? index->slots[(uint32_t)hash & (index->capacity - 1)].id : 0;
}

static inline size_t kp_index_bytes(const struct kp_index *index)
{
    return index->capacity * sizeof(*index->slots);
}
