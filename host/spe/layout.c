#include "spe/layout.h"

#include "base/macros.h"
#include "base/prefetch.h"

#include <string.h>

enum {
    PREFETCH_RECORDS = 16
};

// The compiler makes SSE2 or NEON of it.
typedef uint64_t vector __attribute__((vector_size(16)));

// Fixes the bytes of a field's payload from the `first` on.
static void fix_payload(struct kp_spe_layout *layout, const uint8_t *bytes, enum kp_spe_field field,
                        size_t first)
{
    struct kp_spe_slot slot = layout->fields[field];
    for (size_t i = first; i < sizeof(slot.mask) && slot.mask >> 8 * i; i++) {
        layout->fixed[slot.offset + i] = 0xff;
        layout->bits[slot.offset + i] = bytes[slot.offset + i];
    }
}

void kp_spe_layouts_add(struct kp_spe_layouts *layouts, struct kp_spe_layout layout,
                        const uint8_t *bytes, bool is_unusual)
{
    if (!is_unusual) {
        for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++)
            fix_payload(&layout, bytes, field, sizeof(uint64_t) - 1);
        fix_payload(&layout, bytes, KP_SPE_SOURCE, sizeof(uint32_t));
        layout.address = layout.fields[kp_spe_address_field(layout.has)];
        layout.address.mask &= KP_SPE_ADDRESS_MASK;
        layout.base = kp_spe_digest_of(&(struct kp_spe_record){.has = layout.has});
        layout.base.kind = kp_spe_kind(layout.has, layout.operation_class, 0);
    }
    struct kp_spe_layout_set *set = is_unusual ? &layouts->unusual : &layouts->usual;
    set->items[set->added++ % KP_SPE_MAX_LAYOUTS] = layout;
}

static inline vector vector_at(const uint8_t *bytes)
{
    vector value;
    memcpy(&value, bytes, sizeof(value));
    return value;
}

static inline bool fits(const struct kp_spe_layout *layout, const uint8_t *bytes)
{
    vector wrong = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < KP_SPE_LAYOUT_BYTES; i += sizeof(vector))
        wrong |=
            (vector_at(bytes + i) & vector_at(layout->fixed + i)) ^ vector_at(layout->bits + i);
    return (wrong[0] | wrong[1]) == 0;
}

// NULL if none fits. The set must not be empty.
static inline const struct kp_spe_layout *layout_of(struct kp_spe_layout_set *set,
                                                    const uint8_t *bytes)
{
    const uint8_t *operation = bytes + set->items->fields[KP_SPE_OPERATION].offset;
    uint8_t *likeliest = &set->likeliest[(operation[-1] & 3) * 2 + (operation[0] & 1)];
    if (__builtin_expect(fits(&set->items[*likeliest], bytes), true))
        return &set->items[*likeliest];
    for (size_t i = 0; i < KP_MIN(set->added, KP_SPE_MAX_LAYOUTS); i++) {
        if (fits(&set->items[i], bytes))
            return &set->items[*likeliest = (uint8_t)i];
    }
    return NULL;
}

static inline uint64_t value_at(const uint8_t *bytes, struct kp_spe_slot slot)
{
    uint64_t word;
    memcpy(&word, bytes + slot.offset, sizeof(word));
    return word & slot.mask;
}

// Member by member: assigning a whole struct makes gcc copy it through the stack, at twice the
// cost.
static inline void extract(const struct kp_spe_layout *layout, const uint8_t *bytes,
                           struct kp_spe_digest *restrict digest)
{
    const struct kp_spe_slot *fields = layout->fields, *counters = &fields[KP_SPE_TOTAL_LATENCY];
    digest->time = value_at(bytes, fields[KP_SPE_TICKS]);
    digest->pc = value_at(bytes, fields[KP_SPE_PC]);
    digest->address = layout->base.address | value_at(bytes, layout->address);
    digest->latencies = layout->base.latencies | value_at(bytes, counters[0]) |
                        value_at(bytes, counters[1]) << KP_SPE_COUNTER_BITS |
                        value_at(bytes, counters[2]) << 2 * KP_SPE_COUNTER_BITS;
    digest->events = value_at(bytes, fields[KP_SPE_EVENTS]);
    digest->kind =
        layout->base.kind | kp_spe_kind(0, value_at(bytes, fields[KP_SPE_OPERATION]),
                                        (uint32_t)value_at(bytes, fields[KP_SPE_SOURCE]));
    digest->physical = value_at(bytes, fields[KP_SPE_PHYSICAL]);
    digest->tid = (pid_t)value_at(bytes, fields[KP_SPE_CONTEXT]);
}

// Decodes usual records for as long as they are `size` bytes long. Since it takes that for granted
// and checks it, the CPU can start on the next record without waiting for this one's layout.
static size_t decode_run(struct kp_spe_layout_set *set, const uint8_t *bytes, size_t size,
                         struct kp_spe_digest *digests, size_t most)
{
    size_t count = 0;
    for (; count < most; count++, bytes += size) {
        const struct kp_spe_layout *layout = layout_of(set, bytes);
        if (!layout || layout->size != size)
            break;
        kp_prefetch_to_write(&digests[KP_MIN(count + PREFETCH_RECORDS, most - 1)], 0);
        extract(layout, bytes, &digests[count]);
    }
    return count;
}

// Returns its size; 0 if its layout is not known, or if it is a usual record, whose own should be.
static size_t decode_unusual(struct kp_spe_layout_set *set, const uint8_t *bytes,
                             struct kp_spe_room room)
{
    const struct kp_spe_layout *layout = set->added ? layout_of(set, bytes) : NULL;
    if (!layout)
        return 0;
    struct kp_spe_record *record = room.wholes;
    for (size_t field = 0; field < KP_SPE_FIELD_COUNT; field++)
        record->values[field] = value_at(bytes, layout->fields[field]);
    record->values[KP_SPE_OPERATION] |= layout->operation_class;
    record->has = layout->has;
    record->damaged = false;
    record->extra_count = 0;
    *room.digests = kp_spe_digest_of(record);
    return room.digests->kind & KP_SPE_UNUSUAL ? layout->size : 0;
}

size_t kp_spe_layouts_decode(struct kp_spe_layouts *layouts, const uint8_t **bytes,
                             const uint8_t *end, struct kp_spe_room room)
{
    const uint8_t *at = *bytes;
    size_t count = 0;
    while (count < room.count && end - at >= KP_SPE_LAYOUT_REACH) {
        const struct kp_spe_layout *layout =
            layouts->usual.added ? layout_of(&layouts->usual, at) : NULL;
        if (layout) {
            size_t most = (size_t)(end - at - KP_SPE_LAYOUT_REACH) / layout->size + 1;
            size_t run = decode_run(&layouts->usual, at, layout->size, room.digests + count,
                                    KP_MIN(most, room.count - count));
            count += run;
            at += run * layout->size;
        } else if (*at == KP_SPE_HEADER_PADDING) {
            while (at < end && *at == KP_SPE_HEADER_PADDING)
                at++;
        } else {
            size_t size = decode_unusual(&layouts->unusual, at, kp_spe_room_after(room, count));
            if (size == 0)
                break;
            count++;
            at += size;
        }
    }
    *bytes = at;
    return count;
}
