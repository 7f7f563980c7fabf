// A CPU writes its records in a few fixed layouts. Once one has been seen, a record with the same
// headers and padding is recognised by a masked comparison, and its fields lie at known offsets.
#pragma once

#include "spe/record.h"

#include <stddef.h>

enum {
    KP_SPE_LAYOUT_BYTES = 64,
    KP_SPE_MAX_LAYOUTS = 16,
};

struct kp_spe_layout {
    uint8_t fixed[KP_SPE_LAYOUT_BYTES]; // the bits that are no payload
    uint8_t bits[KP_SPE_LAYOUT_BYTES];  // and their values
    uint64_t masks[KP_SPE_FIELD_COUNT]; // 0 for a field that it lacks
    uint8_t offsets[KP_SPE_FIELD_COUNT];
    uint8_t size;
    uint16_t has;
    uint16_t operation_class; // times 256
};

// Zeroed, it is empty.
struct kp_spe_layouts {
    size_t added;
    // Kinds of operation follow one another at random, so trying layouts in turn would cost a
    // mispredicted branch. This is the one that fitted last, by the record's class and first bit.
    uint8_t likeliest[8];
    struct kp_spe_layout items[KP_SPE_MAX_LAYOUTS];
};

// It must have an operation. Once there are too many, it replaces the oldest.
void kp_spe_layouts_add(struct kp_spe_layouts *layouts, const struct kp_spe_layout *layout);

// As kp_spe_decode, from the start of a record for as long as the layouts are known.
size_t kp_spe_layouts_decode(struct kp_spe_layouts *layouts, const uint8_t **bytes,
                             const uint8_t *end, struct kp_spe_record *records, size_t room);
