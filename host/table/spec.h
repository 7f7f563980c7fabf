// What a producer says of a column before it has any rows: the column's whole schema.
#pragma once

#include "table/column.h"

// What grouping does with a column that is neither a key nor asked for.
enum kp_aggregation {
    KP_AGGREGATE_NONE, // it is left out
    KP_AGGREGATE_SUM,
    KP_AGGREGATE_MIN,
    KP_AGGREGATE_MAX,
    KP_AGGREGATE_MEAN,
    // These two are for the hidden columns of a metric: see elapsed.h.
    KP_AGGREGATE_ELAPSED,
    KP_AGGREGATE_TIMING,
};

// Zeroed members are the defaults. The strings are borrowed.
struct kp_column_spec {
    const char *name;
    enum kp_type type;
    const char *unit;             // such as "ns" or "bytes"; may be NULL
    enum kp_address_kind address; // of a KP_TYPE_ADDRESS
    enum kp_aggregation aggregation;
    // Its value is that of each of the `count` rows that a row stands for, and not their total.
    bool is_key;
    // Follows the rows and is saved, but scripts do not see it. A visible column may share its
    // name.
    bool hidden;
};

// An empty column. Strings go in `strings` (NULL makes a pool); stacks, and the locations of code
// and data addresses, go in `dictionary`. Other types ignore both.
struct kp_column *kp_column_new_from(const struct kp_column_spec *spec, struct kp_strings *strings,
                                     struct kp_dictionary *dictionary);
