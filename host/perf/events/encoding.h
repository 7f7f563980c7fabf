// An event, resolved to what perf_event_open takes.
#pragma once

#include "base/cpuset.h"

#include <linux/perf_event.h>

// The event on one PMU. Hybrid CPUs and uncore devices have several PMUs for one event.
struct kp_encoding {
    // Says which event and at what levels (type, config*, exclude_*, precise_ip, pinned), and
    // sample_period or sample_freq if a term gave one. The rest is zero.
    struct perf_event_attr attr;
    __u64 later_configs[2]; // config3 and config4, which older headers lack; only for SPE
    char pmu[64];
    bool has_cpus; // it opens only on `cpus`
    bool uncore;   // it counts a device, never a task
    struct kp_cpuset cpus;
};

struct kp_event {
    char *name;       // that of a `name=` term; else as typed, less surrounding space
    char *tracepoint; // "sched:sched_switch" in the kernel's letter case; else NULL
    char *unit;       // of count * scale: "ns" for the clocks; NULL for a plain count
    double scale;
    bool levels_given; // a modifier chose among user, kernel and hypervisor
    bool precise_max;  // `:P`: precise_ip is 3, and is to be lowered until the kernel accepts it
    bool snapshot;     // it reads as a level, such as a temperature, and not as a running total
    size_t encoding_count;
    struct kp_encoding *encodings;
};
