// A CPU writes its records in a few fixed layouts. Once one has been seen, a record with the same
// headers and padding is recognised by a masked comparison, and its fields lie at known offsets.
#pragma once

#include "spe/digest.h"

#include <stddef.h>

enum {
    KP_SPE_LAYOUT_BYTES = 64,
    KP_SPE_MAX_LAYOUTS = 32,
    // A field is read as a whole word, which may reach past its record.
    KP_SPE_LAYOUT_REACH = KP_SPE_LAYOUT_BYTES + sizeof(uint64_t),
};

// Where a value lies in a record. The mask is 0 for one that it lacks.
struct kp_spe_slot {
    size_t offset;
    uint64_t mask;
};

struct kp_spe_layout {
    uint8_t fixed[KP_SPE_LAYOUT_BYTES]; // the bits that are no payload
    uint8_t bits[KP_SPE_LAYOUT_BYTES];  // and their values
    struct kp_spe_slot fields[KP_SPE_FIELD_COUNT];
    size_t size;
    uint16_t has;
    uint16_t operation_class; // times 256

    // These are set as it is added.
    struct kp_spe_slot address; // of a digest
    struct kp_spe_digest base;  // of a record whose payloads are 0
    // For each 16 bytes of a record, which of them each byte of the digest is, or 0xff for none.
    uint8_t shuffles[KP_SPE_LAYOUT_BYTES / 16][sizeof(struct kp_spe_digest)];
};

struct kp_spe_layout_set {
    size_t added;
    // Kinds of operation follow one another at random, so trying layouts in turn would cost a
    // mispredicted branch. This is the one that fitted last, by the record's class and first bit.
    uint8_t likeliest[8];
    struct kp_spe_layout items[KP_SPE_MAX_LAYOUTS];
};

// Zeroed, it is empty.
struct kp_spe_layouts {
    // In these all is fixed that could make a record unusual, so that none need be checked.
    struct kp_spe_layout_set usual;
    struct kp_spe_layout_set unusual;
};

// Adds the layout of the sound record at `bytes`. Once there are too many, it replaces the oldest.
void kp_spe_layouts_add(struct kp_spe_layouts *layouts, struct kp_spe_layout layout,
                        const uint8_t *bytes, bool is_unusual);

// Room for records. Only an unusual one is also kept whole, at the same index.
struct kp_spe_room {
    struct kp_spe_digest *digests;
    struct kp_spe_record *wholes;
    size_t count;
};

static inline struct kp_spe_room kp_spe_room_after(struct kp_spe_room room, size_t used)
{
    return (struct kp_spe_room){room.digests + used, room.wholes + used, room.count - used};
}

// As kp_spe_decode, from the start of a record for as long as the layouts are known.
size_t kp_spe_layouts_decode(struct kp_spe_layouts *layouts, const uint8_t **bytes,
                             const uint8_t *end, struct kp_spe_room room);
