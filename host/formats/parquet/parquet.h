// A Table as an Apache Parquet file.
#pragma once

#include "formats/output.h"
#include "table/table.h"

struct kp_parquet_options {
    const char *host; // NULL if unknown
    bool has_wall_offset;
    int64_t wall_offset_ns; // from `time` to the time since 1970
    const char *metadata;   // kept under the key "kperf"
};

// Writes the visible and the derived columns; then `host`, and `wall_time` if there is `time`,
// unless the table has columns of those names. A stack is a list of functions, innermost first.
void kp_export_parquet(struct kp_output *output, struct kp_table *table,
                       const struct kp_parquet_options *options);
