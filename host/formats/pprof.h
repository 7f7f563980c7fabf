// Profiles as pprof's profile.proto, gzipped.
#pragma once

#include "base/buffer.h"
#include "table/table.h"

struct kp_pprof_options {
    const struct kp_column *counts; // the samples that each row stands for; NULL if each is one
    // Further numbers for each row, named and with units as pprof is to show them. The last value
    // is the default.
    const struct kp_table *weights;
    const struct kp_table *labels; // strings and integers for each row
    double period;                 // of the default value; 0 if there is none
    double wall_ns;                // when it began; 0 if unknown
    double duration_ns;
    const char *comment; // may be NULL
};

// Adds up the rows that have the same stack and labels. `table` must have a kp_table_code_column.
void kp_export_pprof(struct kp_buffer *out, const struct kp_table *table,
                     const struct kp_pprof_options *options);
