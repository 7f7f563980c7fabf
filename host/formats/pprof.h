// Profiles as pprof's profile.proto, gzipped.
#pragma once

#include "base/buffer.h"
#include "table/table.h"

struct kp_pprof_options {
    // Numbers for each row, named and with units as pprof is to show them. The last is the default.
    const struct kp_table *values;
    const struct kp_table *labels; // strings and integers for each row
    double period;                 // of the default value; 0 if there is none
    double wall_ns;                // when it began; 0 if unknown
    double duration_ns;
    const char *comment; // may be NULL
};

// A sample for each row of `table`, which must have a kp_table_code_column.
void kp_export_pprof(struct kp_buffer *out, const struct kp_table *table,
                     const struct kp_pprof_options *options);
