// Writes Tables of samples to a perf.data.
#pragma once

#include "formats/perfdata/counters.h"
#include "formats/perfdata/synthesizer.h"

struct kp_perfdata_output {
    struct kp_writer *writer;
    struct kp_synthesizer *synthesizer;
    kp_written_formats formats;
    kp_written_groups groups;
};

// As kp_writer_new.
struct kp_perfdata_output *kp_perfdata_output_new(int fd, const char *path, size_t most_events);
void kp_perfdata_output_free(struct kp_perfdata_output *output);

// Writes a SAMPLE for each row of a table that has a code column and is in order of time.
// `dropped` gets the columns that had a value which the format has no place for.
bool kp_perfdata_write_samples(struct kp_perfdata_output *output, const struct kp_table *table,
                               kp_field_list *dropped, struct kp_error *err);
