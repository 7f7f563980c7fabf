// The columns of SPE rows that are not packed: the time, and what only some captures have.
#pragma once

#include "sources/spe/packing.h"
#include "spe/trace.h"

// Zeroed, it is empty.
struct kp_spe_loose {
    // Each is made at its first value, and falls behind the rows while its values are missing.
    struct kp_column *columns[KP_SPE_COLUMN_COUNT];
    bool seen[KP_SPE_COLUMN_COUNT];
};

struct kp_spe_batch {
    const struct kp_spe_entry *entries;
    size_t count;
    size_t first_row;
    size_t room; // the rows that a column had best have room for
    uint16_t has_in_any;
    uint16_t has_in_all;
};

void kp_spe_loose_add(struct kp_spe_loose *loose, const struct kp_spe_batch *batch, bool has_clock);

// Completes `columns`, which has those of `packs`: each of the usual columns is then there, and
// each rare one that it has seen. Unless `take` it keeps its rows.
void kp_spe_loose_columns(struct kp_spe_loose *loose, const struct kp_spe_packs *packs, bool take,
                          struct kp_column *columns[KP_SPE_COLUMN_COUNT]);

// Drops its rows. Later tables still have the columns that it has seen.
void kp_spe_loose_clear(struct kp_spe_loose *loose);
