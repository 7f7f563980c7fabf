// One pass over the records of a perf.data in order of time, with a process model that follows
// them. Any number may go on at once. For the loop thread only.
#pragma once

#include "formats/perfdata/file.h"
#include "perf/parse.h"
#include "resolve/resolver.h"

struct kp_walk;

struct kp_walk_record {
    const struct perf_event_header *header; // aligned; valid until the next step
    const struct kp_perfdata_event *event;  // NULL for KP_RECORD_AUXTRACE
    uint64_t time_ns;
    // Where it lies, or the compressed record that holds it. The data of a KP_RECORD_AUXTRACE is
    // not read: it is at `offset + header->size`, and its `size` is what the file has of it.
    struct kp_input *input;
    uint64_t offset;
};

enum kp_walk_step {
    KP_WALK_RECORD,
    KP_WALK_IDLE, // a pipe has nothing more for now; the next step waits for it
    KP_WALK_END,
    KP_WALK_FAILED, // and so does every later step
};

struct kp_walk_totals {
    uint64_t lost;
    uint64_t throttled;
    uint64_t late;     // samples that came after later ones had been given
    uint64_t orphaned; // samples of no known event, which are not given
};

// `memory` bounds the records that wait for their turn.
struct kp_walk *kp_walk_new(struct kp_perfdata *file, size_t memory);
void kp_walk_free(struct kp_walk *walk);

// Gives each of the kernel's records, once the model has taken it in. A KP_RECORD_AUXTRACE has no
// time: those come in the file's order, and maybe before the other records of their moment.
enum kp_walk_step kp_walk_next(struct kp_walk *walk, struct kp_walk_record *record,
                               struct kp_error *err);

// Has the walk's model, which forgets nothing unless it is told to.
struct kp_resolver *kp_walk_resolver(struct kp_walk *walk);

// Lets the model drop, now and then, what only a question about an earlier time would need.
// True if it did so now.
bool kp_walk_forget(struct kp_walk *walk, uint64_t time_ns);

// The KP_RECORD_CALLCHAIN_DEFERRED with that cookie, if it has been read ahead; else NULL.
const struct perf_event_header *kp_walk_deferred(const struct kp_walk *walk, uint64_t cookie);

// Whether any mapping so far stands for a frame of a runtime.
bool kp_walk_has_scripts(const struct kp_walk *walk);

// The model is complete up to this time.
uint64_t kp_walk_time(const struct kp_walk *walk);
struct kp_walk_totals kp_walk_totals(const struct kp_walk *walk);

// From 0 to 1; negative while a pipe is open.
double kp_walk_progress(const struct kp_walk *walk);
