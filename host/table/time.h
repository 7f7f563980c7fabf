// Rows as stretches of time: each starts at its `time`, and ends `dur` later if it has one.
#pragma once

#include "table/filter.h"
#include "table/table.h"

// When each row ends. One without a time ends at minus infinity.
struct kp_column *kp_table_ends(const struct kp_table *table);

// Keeps the rows that start inside one of `spans`, of their own thread for a span with a `tid`,
// or of their own goroutine for one with a `goroutine`, if `table` has that column.
// Both tables have `time`, `spans` has `dur`, and `table` has `tid` if `spans` does.
void kp_selection_during(struct kp_selection *selection, const struct kp_table *table,
                         const struct kp_table *spans);
