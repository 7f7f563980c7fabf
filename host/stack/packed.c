#include "stack/packed.h"

#include "base/memory.h"

#include <endian.h>
#include <string.h>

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
    numbers.bytes = kp_alloc_dense(size, 1);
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

struct kp_packed_nodes *kp_packed_nodes_new(const struct kp_stack_link *links, size_t count,
                                            const struct kp_stack_node *frames, size_t frame_count,
                                            size_t location_count)
{
    struct kp_packed_nodes *packed = KP_NEW(struct kp_packed_nodes);
    struct numbers callers = packed->callers = new_numbers(packed, count, count);
    struct numbers frame_ids = packed->frames = new_numbers(packed, count, frame_count);
    for (size_t i = 0; i < count; i++) {
        set(&callers, i, links[i].caller);
        set(&frame_ids, i, links[i].frame);
    }
    pack_frames(packed, frames, frame_count, location_count);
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

struct kp_stack_links kp_packed_nodes_links(const struct kp_packed_nodes *packed)
{
    const struct numbers *callers = &packed->callers, *frames = &packed->frames;
    return (struct kp_stack_links){{callers->bytes, callers->width, (uint32_t)callers->mask},
                                   {frames->bytes, frames->width, (uint32_t)frames->mask}};
}

struct kp_stack_node kp_packed_nodes_frame(const struct kp_packed_nodes *packed, uint32_t frame)
{
    uint32_t location = (uint32_t)get(&packed->locations, frame);
    uint64_t ip = packed->lowest_ips[location] + get(&packed->distances, frame);
    return (struct kp_stack_node){.ip = ip, .location = location};
}

size_t kp_packed_nodes_bytes(const struct kp_packed_nodes *packed)
{
    return sizeof(*packed) + packed->size;
}
