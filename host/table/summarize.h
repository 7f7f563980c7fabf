// A table with a row for each distinct key: the one way in which rows are added up.
#pragma once

#include "table/table.h"

enum kp_function {
    KP_FUNCTION_COUNT, // of the rows as they are, and takes no column
    KP_FUNCTION_SUM,
    KP_FUNCTION_MEAN,
    KP_FUNCTION_STDDEV,
    KP_FUNCTION_DISTINCT,
    KP_FUNCTION_PERCENTILE,
    // Aggregates a metric's inputs by their rules, over the rows that have them all. The caller
    // then replaces its values, by applying its formula.
    KP_FUNCTION_METRIC,
};

struct kp_aggregate {
    const char *name; // of the result
    enum kp_function function;
    const char *column;
    double percent;
};

// Groups are in order of their first rows. The table must have every column that is named. A value
// that is a key of an earlier grouping counts as often as its row's `count` says.
struct kp_table *kp_table_summarize(struct kp_table *table, const char *const *keys,
                                    size_t key_count, const struct kp_aggregate *aggregates,
                                    size_t aggregate_count);
