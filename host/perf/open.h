// perf_event_open, and what its refusals mean.
#pragma once

#include "base/error.h"

#include <linux/perf_event.h>
#include <sys/types.h>

// Where an event counts.
struct kp_perf_site {
    pid_t tid;     // 0 for the calling thread; -1 for all that runs on `cpu`
    int cpu;       // -1 for wherever the thread runs
    int cgroup_fd; // with a tid of -1, only this cgroup's tasks; else -1
};

// The calling thread, wherever it runs.
#define KP_PERF_OURSELVES ((struct kp_perf_site){.tid = 0, .cpu = -1, .cgroup_fd = -1})

// Returns a descriptor, or -1 with errno set. `leader` is a group's, or -1.
int kp_perf_open(const struct perf_event_attr *attr, struct kp_perf_site site, int leader);
// The same, with config3 and config4.
int kp_perf_open_wide(const struct perf_event_attr *attr, const __u64 later_configs[2],
                      struct kp_perf_site site, int leader);

// Opens an event that never runs, to learn whether the kernel takes it, and in that group.
int kp_perf_open_trial(struct perf_event_attr attr, struct kp_perf_site site, int leader);

// How many general-purpose counters one group may have, up to `most`; 0 if there is no telling.
int kp_perf_count_counters(int most);

// Fills `err` for a failure of that call to `verb` ("sample", "count") the event `name`.
// Without a name, `verb` is the whole action. Returns false.
bool kp_perf_explain(struct kp_error *err, int errnum, const char *verb, const char *name,
                     const struct perf_event_attr *attr, struct kp_perf_site site);

// Whether events can follow later threads and leave out later processes, as from Linux 5.13 on.
bool kp_perf_has_inherit_thread(void);

// Whether this process may see events in kernel mode, and whether it may watch whole CPUs.
bool kp_perf_may_see_kernel(void);
bool kp_perf_may_watch_cpus(void);

// Whether the event happens only in kernel mode, so that leaving that out would read as 0.
// `tracepoint` is its name, or NULL.
bool kp_perf_is_kernel_only(const struct perf_event_attr *attr, const char *tracepoint);

// Whether the event is cpu-clock or task-clock, which count nanoseconds.
bool kp_perf_is_clock(const struct perf_event_attr *attr);

// Whether it is the generic event `cycles`.
bool kp_perf_is_cycles(const struct perf_event_attr *attr);

// Whether the event counts context switches. `tracepoint` is its name, or NULL.
bool kp_perf_is_switch(const struct perf_event_attr *attr, const char *tracepoint);
