#include "base/map.h"

#include "base/memory.h"

static struct kp_map_entry *free_slot(const struct kp_map *map, uint64_t key)
{
    size_t slot = kp_hash_u64(key);
    while (map->entries[slot & (map->capacity - 1)].used)
        slot++;
    return &map->entries[slot & (map->capacity - 1)];
}

// Moves the entries to a new array that `count` of them would leave at least half empty.
static void rebuild(struct kp_map *map, size_t count)
{
    struct kp_map old = *map;
    map->capacity = 8;
    while (map->capacity < count * 2)
        map->capacity *= 2;
    // Every page will be read and then written, which would take two faults.
    map->entries = kp_populated(kp_alloc_dense(map->capacity, sizeof(*map->entries)),
                                map->capacity * sizeof(*map->entries));
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&old, entry));)
        *free_slot(map, entry->key) = *entry;
    free(old.entries);
}

struct kp_map_entry *kp_map_put(struct kp_map *map, uint64_t key)
{
    struct kp_map_entry *entry = kp_map_find(map, key);
    if (entry)
        return entry;
    if (++map->count * 2 > map->capacity)
        rebuild(map, map->count);
    entry = free_slot(map, key);
    *entry = (struct kp_map_entry){.key = key, .used = true};
    return entry;
}

void kp_map_remove(struct kp_map *map, uint64_t key)
{
    struct kp_map_entry *entry = kp_map_find(map, key);
    if (!entry)
        return;
    entry->used = false;
    map->count--;

    // The rest of the run may have probed past the new hole, so each is placed again.
    size_t mask = map->capacity - 1;
    for (size_t slot = (size_t)(entry - map->entries) + 1; map->entries[slot & mask].used; slot++) {
        struct kp_map_entry moved = map->entries[slot & mask];
        map->entries[slot & mask].used = false;
        *free_slot(map, moved.key) = moved;
    }
}

struct kp_map_entry *kp_map_next(const struct kp_map *map, const struct kp_map_entry *previous)
{
    size_t slot = previous ? (size_t)(previous - map->entries) + 1 : 0;
    for (; slot < map->capacity; slot++) {
        if (map->entries[slot].used)
            return &map->entries[slot];
    }
    return NULL;
}

void kp_map_filter(struct kp_map *map, bool (*keep)(struct kp_map_entry *entry, void *context),
                   void *context)
{
    size_t before = map->count;
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(map, entry));) {
        if (!keep(entry, context)) {
            entry->used = false;
            map->count--;
        }
    }
    if (map->count != before)
        rebuild(map, map->count);
}

void kp_map_free(struct kp_map *map)
{
    free(map->entries);
    *map = (struct kp_map){0};
}
