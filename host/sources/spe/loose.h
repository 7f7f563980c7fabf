// The columns of SPE rows that are not packed: the time, and what only some captures have. A
// builder holds them by their kp_spe_column, each from its first value on.
#pragma once

#include "sources/spe/packing.h"
#include "spe/trace.h"

struct kp_spe_batch {
    const struct kp_spe_digest *records;
    const uint32_t *buffers;
    size_t count;
    size_t first_row;
    size_t room; // the rows that a column had best have room for
    uint16_t has_in_any;
    uint16_t has_in_all;
};

// Fills rows that the builder already counts.
void kp_spe_loose_add(struct kp_builder *builder, const struct kp_spe_batch *batch, bool has_clock);

// Completes `columns`, which has those of `packs`, from what the builder gave: each of the usual
// columns is then there, and each rare one that it has seen.
void kp_spe_loose_columns(const struct kp_table *loose, const struct kp_spe_packs *packs,
                          struct kp_column *columns[KP_SPE_COLUMN_COUNT]);
