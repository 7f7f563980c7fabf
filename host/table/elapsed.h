// The time that groups of rows cover, which a rate is taken over. Rows of one moment, such as those
// of several CPUs, count it once; so the rate of a group is the total of theirs.
//
// A metric's hidden input `dur` has the rule KP_AGGREGATE_ELAPSED. Beside it, with the rule
// KP_AGGREGATE_TIMING, are `time` for a source's rows and `intervals` for grouped ones, which may
// cover several stretches of time and are grouped again just as exactly.
#pragma once

#include "table/group.h"

struct kp_timing {
    const struct kp_column *durations; // a row without one is left out
    const struct kp_column *times;     // may be NULL
    const struct kp_column *intervals; // may be NULL; strings such as "100+20 150+10"
};

// The new columns `durations` and `intervals`, with a row for each group. A row with neither a time
// nor intervals is taken to overlap no other.
void kp_groups_elapsed(const struct kp_groups *groups, struct kp_timing timing,
                       struct kp_column **durations, struct kp_column **intervals);
