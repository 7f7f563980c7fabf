// Counts the values of a column by their buckets.
#pragma once

#include "table/table.h"

// A table of `from` and `count`, in which a bucket may have several rows. `from` is its lower
// bound: a multiple of `step`, or if that is 0, a power of two, its negative, or 0. What is not a
// finite number is left out. `counts` says how often each row's value occurs; if it is NULL, each
// occurs once.
struct kp_table *kp_column_histogram(const struct kp_column *column, const struct kp_column *counts,
                                     double step);
