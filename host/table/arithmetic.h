// Columns that follow from others row by row, for tools that may run no Lua for each row. The
// arguments hold numbers and are equally long, and each result is new.
#pragma once

#include "table/column.h"

// Missing where either is.
struct kp_column *kp_column_plus(const struct kp_column *a, const struct kp_column *b);

// Each value's bucket, with so many to a power of two. Bucket 0 has all below 1, and the missing.
struct kp_column *kp_column_log_buckets(const struct kp_column *column, double per_octave);
