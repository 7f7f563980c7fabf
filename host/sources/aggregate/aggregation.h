// The source behind bpf.count, bpf.stats and bpf.hist. Probes either add to maps in the kernel or,
// where a key is a stack that must be unwound here, send rows through a ring.
#pragma once

#include "collect/source.h"
#include "sources/aggregate/summary.h"

struct kp_aggregation_request {
    struct kp_target *target;
    enum kp_summary_kind kind;
    const struct kp_record_field *keys;
    size_t key_count;
    const char *unit;  // of the values; or NULL
    uint64_t every_ns; // or 0 for rows at each read
    size_t memory;

    // Unless NULL, the source of rows with `time`, the keys and the value. It is taken over.
    struct kp_source *rows;
    // Else:
    const char *symbols; // or NULL
    uint32_t key_size;
    uint32_t value_size;
    uint32_t entries;
};

// Borrowed descriptors, until it is stopped.
struct kp_aggregation_maps {
    int control;
    int buffers[2];
};

// It starts paused.
struct kp_source *kp_aggregation_open(const struct kp_aggregation_request *request,
                                      struct kp_aggregation_maps *maps, struct kp_error *err);
