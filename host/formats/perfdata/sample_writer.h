// Writes Tables of samples to a perf.data.
#pragma once

#include "formats/perfdata/output.h"

// Writes a SAMPLE for each row of a table that has a code column and is in order of time.
// `dropped` gets the columns that had a value which the format has no place for.
bool kp_perfdata_write_samples(struct kp_perfdata_output *output, const struct kp_table *table,
                               kp_field_list *dropped, struct kp_error *err);
