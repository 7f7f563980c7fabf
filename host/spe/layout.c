#include "spe/layout.h"

#include "base/macros.h"

#include <string.h>

enum {
    PREFETCH_RECORDS = 8
};

// The compiler makes SSE2 or NEON of it.
typedef uint64_t vector __attribute__((vector_size(16)));

void kp_spe_layouts_add(struct kp_spe_layouts *layouts, const struct kp_spe_layout *layout)
{
    layouts->items[layouts->added++ % KP_SPE_MAX_LAYOUTS] = *layout;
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

static inline void extract(const struct kp_spe_layout *layout, const uint8_t *bytes,
                           struct kp_spe_record *record)
{
#pragma GCC unroll 16
    for (size_t field = 0; field < KP_SPE_FIELD_COUNT; field++) {
        uint64_t word;
        memcpy(&word, bytes + layout->offsets[field], sizeof(word));
        record->values[field] = word & layout->masks[field];
    }
    record->values[KP_SPE_OPERATION] |= layout->operation_class;
    record->has = layout->has;
    record->damaged = false;
    record->extra_count = 0;
}

// NULL if none fits.
static inline const struct kp_spe_layout *layout_of(struct kp_spe_layouts *layouts,
                                                    const uint8_t *bytes, size_t operation_at)
{
    uint8_t *likeliest =
        &layouts->likeliest[(bytes[operation_at - 1] & 3) * 2 + (bytes[operation_at] & 1)];
    if (fits(&layouts->items[*likeliest], bytes))
        return &layouts->items[*likeliest];
    for (size_t i = 0; i < KP_MIN(layouts->added, KP_SPE_MAX_LAYOUTS); i++) {
        if (fits(&layouts->items[i], bytes))
            return &layouts->items[*likeliest = (uint8_t)i];
    }
    return NULL;
}

// Decodes records for as long as they are `size` bytes long. Since it takes that for granted and
// checks it, the CPU can start on the next record without waiting for this one's layout.
static size_t decode_run(struct kp_spe_layouts *layouts, const uint8_t *bytes, size_t size,
                         size_t operation_at, struct kp_spe_record *records, size_t room)
{
    size_t count = 0;
    for (; count < room; count++, bytes += size) {
        const struct kp_spe_layout *layout = layout_of(layouts, bytes, operation_at);
        if (!layout || layout->size != size)
            break;
        // Another thread may have had these last.
        const struct kp_spe_record *soon = &records[KP_MIN(count + PREFETCH_RECORDS, room - 1)];
        __builtin_prefetch(soon, 1);
        __builtin_prefetch(&soon->values[KP_SPE_TOTAL_LATENCY], 1);
        __builtin_prefetch(&soon->values[KP_SPE_TICKS], 1);
        extract(layout, bytes, &records[count]);
    }
    return count;
}

size_t kp_spe_layouts_decode(struct kp_spe_layouts *layouts, const uint8_t **bytes,
                             const uint8_t *end, struct kp_spe_record *records, size_t room)
{
    // A field is read as a whole word, which may reach past its record.
    const size_t reach = KP_SPE_LAYOUT_BYTES + sizeof(uint64_t);
    size_t operation_at = layouts->items->offsets[KP_SPE_OPERATION];
    const uint8_t *at = *bytes;
    size_t count = 0;
    while (layouts->added && count < room && (size_t)(end - at) >= reach) {
        const struct kp_spe_layout *layout = layout_of(layouts, at, operation_at);
        if (layout) {
            size_t size = layout->size, most = ((size_t)(end - at) - reach) / size + 1;
            size_t run = decode_run(layouts, at, size, operation_at, records + count,
                                    KP_MIN(most, room - count));
            count += run;
            at += run * size;
        } else if (*at == KP_SPE_HEADER_PADDING) {
            while (at < end && *at == KP_SPE_HEADER_PADDING)
                at++;
        } else {
            break;
        }
    }
    *bytes = at;
    return count;
}
