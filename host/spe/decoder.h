// Turns the bytes of one SPE buffer into records. They may come in pieces cut anywhere, and none
// is trusted: a byte that starts no packet is counted and stepped over.
#pragma once

#include "spe/layout.h"

#include <stddef.h>

enum {
    KP_SPE_MAX_PACKET = 10
};

// Zeroed, it is at the start of a stream.
struct kp_spe_decoder {
    bool plain;      // go packet by packet, without layouts: for checking them
    uint64_t offset; // in the stream, of the next byte that it will be given
    uint64_t bad_bytes;

    struct kp_spe_record open; // what the packets since the last end have said
    uint8_t cut[KP_SPE_MAX_PACKET];
    size_t cut_size; // of a packet that the last piece ended in
    size_t skip;     // what is left of an alignment
    struct kp_spe_layouts layouts;
};

// Decodes from `*bytes`, which it advances, until `end` or `room` is full. Returns how many
// records.
size_t kp_spe_decode(struct kp_spe_decoder *decoder, const uint8_t **bytes, const uint8_t *end,
                     struct kp_spe_room room);

// Goes on at `offset`, after a gap or at the end. Returns whether that dropped part of a record.
bool kp_spe_decoder_restart(struct kp_spe_decoder *decoder, uint64_t offset);
