// Merges the queues of a feed, one for each CPU, by time: O(log queues) a record.
// Records begin with a perf_event_header. Used by one thread.
#pragma once

#include "collect/chunk.h"

#include <linux/perf_event.h>

struct kp_merge_queue {
    struct kp_chunks chunks;
    size_t offset; // of its next record, in the first chunk
};

struct kp_merge_head {
    uint64_t time_ns;
    uint32_t queue;
};

// Zero it, and set the first two members.
struct kp_merge {
    uint64_t (*time_of)(const struct perf_event_header *record, const void *context);
    const void *context;

    KP_VEC(struct kp_merge_queue) queues;
    KP_VEC(struct kp_merge_head) heap; // of the queues that have records
    struct kp_chunk *spent;            // it holds the record that was given last
};

// Takes over all of `chunks`, none of which is empty.
void kp_merge_add(struct kp_merge *merge, struct kp_chunks *chunks);

// The earliest record, or NULL unless it is from before `watermark_ns`. Valid until the next call.
const struct perf_event_header *kp_merge_next(struct kp_merge *merge, uint64_t watermark_ns);

// Drops all records. It can be used again.
void kp_merge_clear(struct kp_merge *merge);
