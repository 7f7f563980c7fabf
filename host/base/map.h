// A hash map from 64-bit keys to numbers or pointers. Zeroed, it is empty.
#pragma once

#include "base/hash.h"

#include <stdbool.h>

struct kp_map_entry {
    uint64_t key;
    union {
        uint64_t number;
        void *pointer;
    };
    bool used;
};

struct kp_map {
    struct kp_map_entry *entries;
    size_t capacity; // 0 or a power of two
    size_t count;
};

// NULL if absent. An entry moves at the next kp_map_put or kp_map_remove.
static inline struct kp_map_entry *kp_map_find(const struct kp_map *map, uint64_t key)
{
    if (map->count == 0)
        return NULL;
    for (size_t slot = kp_hash_u64(key);; slot++) {
        struct kp_map_entry *entry = &map->entries[slot & (map->capacity - 1)];
        if (!entry->used)
            return NULL;
        if (entry->key == key)
            return entry;
    }
}

// The pointer stored under `key`, or NULL.
static inline void *kp_map_get(const struct kp_map *map, uint64_t key)
{
    const struct kp_map_entry *entry = kp_map_find(map, key);
    return entry ? entry->pointer : NULL;
}

// The entry of `key`, added with a zero value if absent.
struct kp_map_entry *kp_map_put(struct kp_map *map, uint64_t key);
void kp_map_remove(struct kp_map *map, uint64_t key);

// The entry after `previous`, or the first after NULL, in no particular order; NULL at the end.
struct kp_map_entry *kp_map_next(const struct kp_map *map, const struct kp_map_entry *previous);

// Calls `keep` once for each entry, which it may change, and removes those that it declines.
void kp_map_filter(struct kp_map *map, bool (*keep)(struct kp_map_entry *entry, void *context),
                   void *context);

// Leaves the map empty. Stored pointers are the caller's to free.
void kp_map_free(struct kp_map *map);
