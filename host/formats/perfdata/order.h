// Puts stored records in order of time, without moving them. A file holds runs that are in order
// already, one for each visit to a CPU's ring, which collect/runs.h merges. Records
// of one time keep the order in which they were added. Zeroed, it is empty.
#pragma once

#include "collect/runs.h"
#include "formats/perfdata/reader.h"

struct kp_ordered {
    uint64_t time_ns;
    char *bytes;
    const struct kp_perfdata_event *event;
    uint64_t offset;
};

struct kp_stored_run;

struct kp_order {
    struct kp_runs runs;
    struct kp_stored_run *open;  // the latest, while it may grow
    struct kp_stored_run *spent; // it holds the record that was given last
    size_t bytes;                // about what it holds
};

void kp_order_add(struct kp_order *order, struct kp_block *block, struct kp_input *input,
                  const struct kp_ordered *record);

// The earliest record and its input, unless that is after `watermark_ns`. Valid until the next
// call.
bool kp_order_next(struct kp_order *order, uint64_t watermark_ns, struct kp_ordered *record,
                   struct kp_input **input);

void kp_order_free(struct kp_order *order);
