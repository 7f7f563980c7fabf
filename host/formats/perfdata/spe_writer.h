// Writes Tables of SPE rows to a perf.data, as the packets that they could have come from.
#pragma once

#include "base/map.h"
#include "formats/perfdata/output.h"

// What must be remembered from one table of a file to the next. Zeroed, nothing was written.
struct kp_spe_writer {
    bool has_begun;
    char *midr;            // the first table's statistic, or NULL
    struct kp_map buffers; // by CPU or thread
};

// `table` is in order of time. Its statistics "midr", "event" and "period" go into the header.
bool kp_spe_write(struct kp_spe_writer *writer, struct kp_perfdata_output *output,
                  const struct kp_table *table, struct kp_error *err);

void kp_spe_writer_free(struct kp_spe_writer *writer);
