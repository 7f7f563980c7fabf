// Merges the queues of a feed, one for each CPU, by time. Each is a run of collect/runs.h.
// Records begin with a perf_event_header. Used by one thread.
#pragma once

#include "collect/chunk.h"
#include "collect/runs.h"

#include <linux/perf_event.h>

struct kp_merge_queue {
    struct kp_run run;
    struct kp_chunks chunks;
    size_t offset; // of its next record, in the first chunk
};

// Zero it, and set the first two members.
struct kp_merge {
    uint64_t (*time_of)(const struct perf_event_header *record, const void *context);
    const void *context;

    KP_VEC(struct kp_merge_queue *) queues;
    struct kp_runs runs;    // the queues that have records
    struct kp_chunk *spent; // it holds the record that was given last
};

// Takes over all of `chunks`, none of which is empty.
void kp_merge_add(struct kp_merge *merge, struct kp_chunks *chunks);

// The earliest record, or NULL unless it is from before `watermark_ns`. Valid until the next call.
const struct perf_event_header *kp_merge_next(struct kp_merge *merge, uint64_t watermark_ns);

// Drops all records. It can be used again.
void kp_merge_clear(struct kp_merge *merge);
