// The buffers of one capture, live or recorded, as one run of records in order of time, each with
// its thread. Used by one thread.
#pragma once

#include "spe/queue.h"

struct kp_spe_trace;

struct kp_spe_trace *kp_spe_trace_new(uint32_t buffer_count, kp_spe_fetch *fetch, void *context);
void kp_spe_trace_free(struct kp_spe_trace *trace); // takes NULL

// For pieces that are all there already, and all wanted: from now on another thread, if one can be
// had, fetches, decodes and merges them ahead of need. Call it before all else, and then neither
// wake it, nor give it a filter or an `until` other than UINT64_MAX.
void kp_spe_trace_read_ahead(struct kp_spe_trace *trace);

// Has it ask again for the buffers that had no piece.
void kp_spe_trace_wake(struct kp_spe_trace *trace);

// From now on it gives only the records that `keeps` takes.
typedef bool kp_spe_filter(void *context, const struct kp_spe_digest *record);
void kp_spe_trace_filter(struct kp_spe_trace *trace, kp_spe_filter *keeps, void *context);

struct kp_spe_run {
    const struct kp_spe_digest *records;
    const uint32_t *buffers; // of each
    size_t count;
};

// The next records whose time is at most `until`, `most` at most: none only if there are none. They
// are valid until the next call.
struct kp_spe_run kp_spe_trace_next(struct kp_spe_trace *trace, uint64_t until, size_t most);

// Says that the bytes `from` to `to` of an array of `size` were just filled with what it gave.
// Fresh pages cost more than filling them, so a thread that reads ahead fetches the next in its
// spare time.
void kp_spe_trace_filling(struct kp_spe_trace *trace, void *array, size_t from, size_t to,
                          size_t size);

// It has given its last record and no piece will follow, so what is open now is unfinished.
void kp_spe_trace_finish(struct kp_spe_trace *trace);

struct kp_spe_damage kp_spe_trace_damage(const struct kp_spe_trace *trace);
