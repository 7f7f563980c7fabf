// How each key's share of the weight differs between two sides, and whether that is more than
// chance.
#pragma once

#include "table/table.h"

// Each column has numbers, with a row for each key; what is missing or NaN counts as 0.

// The sum of the squares of each key's weights, from its number of rows, their sum, and their
// standard deviation. Without `spreads` they are taken to be equal.
struct kp_column *kp_sums_of_squares(const struct kp_column *rows, const struct kp_column *weights,
                                     const struct kp_column *spreads);

struct kp_comparison_side {
    const struct kp_column *weights;
    const struct kp_column *squares;
};

// A new table of `a`, `b`, `delta` and `delta size` in percent, and `significant`. `level` is the
// chance that any key of an unchanged workload is called that.
struct kp_table *kp_compare_shares(const struct kp_comparison_side sides[2], double level);
