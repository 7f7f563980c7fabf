// A source whose rows BPF programs send through a ring: a tracer's, or a script's own stream.
#pragma once

#include "collect/source.h"
#include "sources/trace/ring_rows.h"

// The programs that write to the ring, if the source owns them.
struct kp_ring_writers {
    // Has them note the calls that are open already, each time that the source is started.
    void (*begin)(struct kp_ring_writers *writers);
    // Detaches them, and has them send the rows of calls that are still open.
    void (*finish)(struct kp_ring_writers *writers);
    void (*free)(struct kp_ring_writers *writers);
};

// Takes the records in place of the source's rows, for a source that is built on this one.
struct kp_ring_sink {
    void (*add)(struct kp_ring_sink *sink, const struct kp_row *record, size_t size);
    // It has been given all from before that time.
    void (*reach)(struct kp_ring_sink *sink, uint64_t watermark_ns);
};

struct kp_ring_request {
    struct kp_ring_sink *sink; // borrowed, or NULL
    struct kp_target *target;
    const struct kp_record_field *fields; // all of the columns, in order
    size_t field_count;
    const char *symbols; // or NULL
    const char *tally;   // the statistic that shows the state's `tally`, or NULL
    size_t ring_bytes;   // 0 leaves it to the source
    size_t memory;
    uint64_t keep_ns; // or 0
};

// It starts paused. Its stats are rows, lost, lost_to_memory and missed, which are part of lost;
// with stacks also lost_stacks, truncated and lost_mappings.
struct kp_source *kp_ring_source_open(const struct kp_ring_request *request, struct kp_error *err);

// The source takes them over.
void kp_ring_source_own(struct kp_source *source, struct kp_ring_writers *writers);

// What programs need in order to write to it. Borrowed descriptors, until it is stopped.
struct kp_ring_maps {
    int ring;
    int state;
    int scope;
    struct kp_takers *takers; // NULL unless its rows have stacks
};

struct kp_ring_maps kp_ring_source_maps(struct kp_source *source);
