// Questions about blocks of memory: rows with `time` and `dur`, which live from the one for the
// other. A block whose `freed` is false is still live at its last moment.
#pragma once

#include "table/table.h"

// For each of `accesses`, the row of `blocks` that held its `addr` at its `time`, or KP_NO_ROW. Of
// nested blocks it is the smallest. Processes are told apart if both have `pid`. Blocks need `addr`
// and `size`. The caller owns the result.
uint32_t *kp_blocks_holding(const struct kp_table *blocks, const struct kp_table *accesses);

// The blocks that are live at any of these times, which are in order.
struct kp_table *kp_blocks_live_at(const struct kp_table *blocks, const double *times,
                                   size_t count);

// The first time at which the live blocks' `bytes` add up to the most; NaN without any.
double kp_blocks_peak(const struct kp_table *blocks);

// A new column: how far each of `addresses` is into the block of that row.
struct kp_column *kp_blocks_offsets(const struct kp_table *blocks,
                                    const struct kp_column *addresses, const uint32_t *rows);
