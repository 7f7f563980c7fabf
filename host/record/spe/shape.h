// The cells of an SPE row that follow from its operation type, events, data source and CPU alone.
// A capture has few such combinations, so each is worked out once.
#pragma once

#include "base/hash.h"
#include "record/spe/columns.h"

#define KP_SPE_SHAPED_COLUMNS                                                                     \
    (1U << KP_SPE_COLUMN_OP | 1U << KP_SPE_COLUMN_SOURCE | 1U << KP_SPE_COLUMN_HITM |             \
     1U << KP_SPE_COLUMN_L1D_MISS | 1U << KP_SPE_COLUMN_LLC_MISS | 1U << KP_SPE_COLUMN_TLB_MISS | \
     1U << KP_SPE_COLUMN_MISPREDICTED | 1U << KP_SPE_COLUMN_EVENT_NAMES |                         \
     1U << KP_SPE_COLUMN_OP_DETAIL)

struct kp_spe_shape {
    uint64_t events;
    uint64_t source;
    uint64_t rest_of_key; // never 0

    uint32_t present;                         // a bit for each of those columns that has a value
    uint32_t cells[KP_SPE_FIRST_RARE_COLUMN]; // by column
};

enum {
    KP_SPE_SHAPE_SLOTS = 2048
};

// Zeroed, it remembers nothing.
struct kp_spe_shapes {
    struct kp_strings *strings; // borrowed; set it before use
    struct kp_spe_shape slots[KP_SPE_SHAPE_SLOTS];
};

// Fills in what follows the key.
void kp_spe_shape_fill(struct kp_spe_shape *shape, const struct kp_spe_record *record,
                       uint32_t midr, struct kp_strings *strings);

// Valid until the next call.
static inline const struct kp_spe_shape *
kp_spe_shape_of(struct kp_spe_shapes *shapes, const struct kp_spe_record *record, uint32_t midr)
{
    uint64_t events = record->values[KP_SPE_EVENTS], source = record->values[KP_SPE_SOURCE];
    uint64_t rest = (uint64_t)midr << 32 | (uint64_t)record->has << 16 |
                    record->values[KP_SPE_OPERATION] << 1 | 1;
    uint64_t hash = kp_hash_add(events + (source << 26), rest);
    struct kp_spe_shape *shape = &shapes->slots[hash % KP_SPE_SHAPE_SLOTS];
    if (shape->events != events || shape->source != source || shape->rest_of_key != rest) {
        *shape = (struct kp_spe_shape){.events = events, .source = source, .rest_of_key = rest};
        kp_spe_shape_fill(shape, record, midr, shapes->strings);
    }
    return shape;
}
