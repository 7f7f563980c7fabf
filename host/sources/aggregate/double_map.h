// An aggregation in the kernel (bpf/aggregate.h), which the collector drains.
#pragma once

#include "collect/collector.h"

#include <stdatomic.h>

struct kp_control;

// Each chunk of the feed begins so. Entries follow: a key, and a value.
struct kp_harvest {
    uint64_t from_ns;
    uint64_t to_ns;
    bool ends_interval;
};

// Zero it and set the first members. It must not move while it is open.
struct kp_double_map {
    struct kp_feed feed; // its `memory`
    uint32_t key_size;
    uint32_t value_size;
    uint32_t entries;  // that a buffer can take from one drain to the next
    uint64_t every_ns; // or 0

    int control_map;
    int maps[2];
    _Atomic uint64_t lost;
    _Atomic bool is_demanded; // the loop thread waits for a drain

    // The collector's.
    struct kp_control *control;
    size_t cpu_count;
    int timer;
    unsigned filling;
    // By CPU, while the other buffer has adds under way. In the baseline: those before the last
    // flip.
    uint64_t *expected;
    bool is_waiting;
    bool running;
    uint64_t drained_ns;
    uint64_t lost_seen;
};

// It starts paused. Close it after a failure too.
bool kp_double_map_open(struct kp_double_map *double_map, struct kp_error *err);
void kp_double_map_close(struct kp_double_map *double_map);

// Has all that was added so far put in the feed, even past its `memory`.
void kp_double_map_sync(struct kp_double_map *double_map);

// What probes add while it is paused is dropped. Sync it before pausing.
void kp_double_map_run(struct kp_double_map *double_map, bool on);
