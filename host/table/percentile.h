// The two ways in which kp_groups_percentile finds a value between the extremes.
#pragma once

#include "table/group.h"

// For numbers that occur once each. It selects, without sorting.
struct kp_column *kp_percentiles_select(const struct kp_groups *groups,
                                        const struct kp_column *column, double percent);

// For any other values. Sets the row of each group's, or KP_NO_ROW.
void kp_percentiles_pick(const struct kp_groups *groups, const struct kp_column *column,
                         const struct kp_column *counts, double percent, uint32_t *picked);
