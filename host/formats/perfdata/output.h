// A perf.data that is being written, and what it has been told so far.
#pragma once

#include "base/map.h"
#include "formats/perfdata/counters.h"
#include "formats/perfdata/synthesizer.h"

struct kp_perfdata_output {
    struct kp_writer *writer;
    struct kp_synthesizer *synthesizer;
    kp_written_formats formats;
    kp_written_groups groups;
    struct kp_map cgroups; // the ids that records have named
};

// As kp_writer_new.
struct kp_perfdata_output *kp_perfdata_output_new(int fd, const char *path, size_t most_events);
void kp_perfdata_output_free(struct kp_perfdata_output *output);
