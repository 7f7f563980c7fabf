// A perf ring buffer for each CPU of a set, which any number of events can write to.
//
// Each belongs to an idle event on the host's own thread, so it outlasts the threads whose events
// use it. Those must have the clock of KP_RING_CLOCK.
#pragma once

#include "base/cpuset.h"
#include "collect/chunk.h"
#include "perf/dump_trimmer.h"

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <time.h>

#define KP_RING_CLOCK CLOCK_MONOTONIC

struct kp_ring_sizes {
    size_t wanted; // bytes for each CPU; both are rounded up to a power of two pages
    size_t least;  // what will do where less memory may be locked
    bool eager;    // wake the collector for each record, not at a quarter full
};

// The unneeded end of a sample's stack dump.
struct kp_ring_gap {
    size_t dump; // where the dump starts in the record
    size_t kept; // a whole number of words, and not none
    size_t used; // of those, the bytes that hold stack
    size_t size;
};

struct kp_rings {
    size_t size; // of each
    KP_VEC(int) cpus;
    KP_VEC(int) fds; // in step with `cpus`
    KP_VEC(struct perf_event_mmap_page *) pages;
    void *scratch;                   // for a record that wraps around
    KP_VEC(struct kp_ring_gap) gaps; // one for each record that is about to be copied
    struct kp_dump_trimmer trimmer;

    // Counted by kp_rings_drain, and readable from any thread.
    _Atomic uint64_t reported_lost; // by the kernel, which tells only when it next can write
    _Atomic uint64_t dropped;       // samples, for want of room
    _Atomic bool crowded;           // one was nearly full, so there may be losses not yet reported
};

// `rings` is zeroed. On failure it is left so.
bool kp_rings_map(struct kp_rings *rings, const struct kp_cpuset *cpus, struct kp_ring_sizes sizes,
                  struct kp_error *err);
// Adds the ring of a CPU, mapped from the event `owner` and not from the idle one. `size` is set.
bool kp_rings_map_from(struct kp_rings *rings, int owner, int cpu, struct kp_error *err);
// Has the event `fd` write to the ring of `cpu`. One whose thread has gone is no error.
bool kp_rings_connect(const struct kp_rings *rings, int fd, int cpu, struct kp_error *err);
// Keeps the counts.
void kp_rings_unmap(struct kp_rings *rings);

// Copies out what the rings hold, each to its own queue. Of a stack dump it keeps only the bytes in
// use. `attr` gives the layout of samples.
void kp_rings_drain(struct kp_rings *rings, const struct perf_event_attr *attr, size_t room,
                    struct kp_chunks *out);
