// The heap source: a row for each sampled block, from a preloaded library or from uprobes.
// Both report the events of bpf/heap.h to a tracker.
#pragma once

#include "sources/heap/tracker.h"
#include "sources/trace/tracer.h"

struct kp_launch;

// What both kinds begin with.
struct kp_heap_source {
    struct kp_source source;
    struct kp_tracker *tracker;
};

static inline struct kp_tracker *kp_heap_tracker(const struct kp_source *source)
{
    return KP_CONTAINER(source, struct kp_heap_source, source)->tracker;
}

struct kp_heap_request {
    uint64_t period; // in bytes, below 2^32
    uint64_t min_dur_ns;
    bool has_stacks;
    struct kp_ring_request ring; // without fields
};

// Both start paused. This one has `launch`, which must still be held, preload the library.
struct kp_source *kp_heap_preload(const struct kp_heap_request *request, struct kp_launch *launch,
                                  struct kp_error *err);

// Loads bpf/heap.bpf.c, whose uprobes the caller attaches. `*bpf` is as for kp_tracer_open.
struct kp_source *kp_heap_probe(const struct kp_heap_request *request, const struct kp_bpf **bpf,
                                struct kp_error *err);
