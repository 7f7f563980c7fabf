#include "stack/packed.h"

#include "base/hash.h"
#include "base/vec.h"
#include "table/index.h"

#include <endian.h>

// Unsigned numbers of `width` bytes each. A word can be read at any of them.
struct numbers {
    uint8_t *bytes;
    size_t width;
    uint64_t mask;
};

struct kp_packed_nodes {
    struct numbers callers; // by node
    struct numbers frames;
    struct numbers locations; // by frame
    struct numbers distances;
    uint64_t *lowest_ips; // by location; distances are from these
    size_t size;
};

static struct numbers new_numbers(struct kp_packed_nodes *packed, size_t count, uint64_t largest)
{
    struct numbers numbers = {.width = 1, .mask = UINT8_MAX};
    for (; numbers.mask < largest; numbers.width++)
        numbers.mask = numbers.mask << 8 | UINT8_MAX;
    size_t size = count * numbers.width + sizeof(uint64_t);
    numbers.bytes = kp_alloc(size, 1);
    packed->size += size;
    return numbers;
}

// It overwrites those after `index`, so they are set in order.
static void set(struct numbers *numbers, size_t index, uint64_t value)
{
    value = htole64(value);
    memcpy(numbers->bytes + index * numbers->width, &value, sizeof(value));
}

static uint64_t get(const struct numbers *numbers, size_t index)
{
    uint64_t value;
    memcpy(&value, numbers->bytes + index * numbers->width, sizeof(value));
    return le64toh(value) & numbers->mask;
}

struct distinct_frames {
    KP_VEC(struct kp_stack_node) list; // from 1, as the index counts
    struct kp_stack_node wanted;
};

static bool frame_matches(const void *context, uint32_t id)
{
    const struct distinct_frames *frames = context;
    const struct kp_stack_node *frame = &frames->list.items[id];
    return frame->ip == frames->wanted.ip && frame->location == frames->wanted.location;
}

static void pack_frames(struct kp_packed_nodes *packed, const struct kp_stack_node *frames,
                        size_t count, size_t location_count)
{
    uint64_t *lowest = packed->lowest_ips = kp_realloc(NULL, location_count, sizeof(*lowest));
    memset(lowest, UINT8_MAX, location_count * sizeof(*lowest));
    packed->size += location_count * sizeof(*lowest);
    for (size_t i = 0; i < count; i++)
        lowest[frames[i].location] = KP_MIN(lowest[frames[i].location], frames[i].ip);
    uint64_t farthest = 0;
    for (size_t i = 0; i < count; i++)
        farthest = KP_MAX(farthest, frames[i].ip - lowest[frames[i].location]);

    packed->locations = new_numbers(packed, count, location_count);
    packed->distances = new_numbers(packed, count, farthest);
    for (size_t i = 0; i < count; i++) {
        set(&packed->locations, i, frames[i].location);
        set(&packed->distances, i, frames[i].ip - lowest[frames[i].location]);
    }
}

struct kp_packed_nodes *kp_packed_nodes_new(const struct kp_stack_node *nodes, size_t count,
                                            size_t location_count)
{
    struct distinct_frames frames = {0};
    struct kp_index index = {0};
    KP_AUTO_FREE uint32_t *ids = kp_alloc(count, sizeof(*ids));
    KP_VEC_PUSH(&frames.list, (struct kp_stack_node){0});
    for (size_t i = 0; i < count; i++) {
        uint32_t fresh = (uint32_t)frames.list.count;
        frames.wanted = nodes[i];
        uint64_t hash = kp_hash_add(nodes[i].location, nodes[i].ip);
        ids[i] = kp_index_intern(&index, hash, fresh, frame_matches, &frames);
        if (ids[i] == fresh)
            KP_VEC_PUSH(&frames.list, nodes[i]);
    }
    kp_index_free(&index);

    struct kp_packed_nodes *packed = KP_NEW(struct kp_packed_nodes);
    packed->callers = new_numbers(packed, count, count);
    packed->frames = new_numbers(packed, count, frames.list.count);
    for (size_t i = 0; i < count; i++) {
        set(&packed->callers, i, nodes[i].caller);
        set(&packed->frames, i, ids[i]);
    }
    pack_frames(packed, frames.list.items, frames.list.count, location_count);
    KP_VEC_FREE(&frames.list);
    return packed;
}

void kp_packed_nodes_free(struct kp_packed_nodes *packed)
{
    if (!packed)
        return;
    free(packed->callers.bytes);
    free(packed->frames.bytes);
    free(packed->locations.bytes);
    free(packed->distances.bytes);
    free(packed->lowest_ips);
    free(packed);
}

struct kp_stack_node kp_packed_nodes_get(const struct kp_packed_nodes *packed, uint32_t index)
{
    size_t frame = get(&packed->frames, index);
    uint32_t location = (uint32_t)get(&packed->locations, frame);
    return (struct kp_stack_node){.ip =
                                      packed->lowest_ips[location] + get(&packed->distances, frame),
                                  .caller = (uint32_t)get(&packed->callers, index),
                                  .location = location};
}

size_t kp_packed_nodes_bytes(const struct kp_packed_nodes *packed)
{
    return sizeof(*packed) + packed->size;
}
