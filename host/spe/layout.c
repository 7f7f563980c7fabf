#include "spe/layout.h"

#include "base/macros.h"

#include <string.h>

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

size_t kp_spe_layouts_decode(const struct kp_spe_layouts *layouts, const uint8_t **bytes,
                             const uint8_t *end, struct kp_spe_record *records, size_t room)
{
    const struct kp_spe_layout *last = layouts->items + KP_MIN(layouts->added, KP_SPE_MAX_LAYOUTS);
    const uint8_t *at = *bytes;
    size_t count = 0;
    // A field is read as a whole word, which may reach past its record.
    while (count < room && (size_t)(end - at) >= KP_SPE_LAYOUT_BYTES + sizeof(uint64_t)) {
        const struct kp_spe_layout *layout = layouts->items;
        while (layout < last && !fits(layout, at))
            layout++;
        if (layout < last) {
            extract(layout, at, &records[count++]);
            at += layout->size;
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
