// One group of events, opened on every thread, cgroup or CPU of a target, and writing to rings.
#pragma once

#include "perf/inheritance.h"
#include "perf/rings.h"
#include "process/target.h"

// An event of the group on one kind of CPU.
struct kp_fanout_event {
    const char *name;             // NULL for one that the user did not ask for
    struct perf_event_attr attr;  // `disabled`, `inherit` and the clock are set for you
    bool is_leader;               // else it joins the leader before it
    const struct kp_cpuset *cpus; // of a leader: where it exists; NULL for all
    __u64 later_configs[2];       // as for kp_perf_open_wide
    enum kp_inheritance inheritance;
};

struct kp_fanout_plan {
    const struct kp_fanout_event *events;
    size_t event_count;
    const struct kp_target *target; // NULL for the whole machine
    bool whole_processes;           // widen single threads to their processes
    bool without_inheriting;        // leave out the threads that start later
    bool enabled;                   // from now on or, if the target is held, from its exec
    bool before_exec;               // do not wait for that
};

// Zeroed, it is closed.
struct kp_fanout {
    KP_VEC(int) leaders;
    KP_VEC(int) leader_cpus; // in step with them
    KP_VEC(int) members;
    uint64_t read_format;
    bool enabled;
    uint64_t switched_ns;       // 0 once that has settled
    struct kp_cpuset unsettled; // the CPUs whose events were switched
    // A thread that started meanwhile may have inherited the events and been given its own too.
    // Then each occurrence is recorded once for each, under different ids.
    bool may_overlap;
    bool is_on_tasks;
    // The caller has to drop the records of other tasks: see kp_fanout_widens. Before Linux 5.13
    // those are also the later processes of a target without children.
    bool is_widened;
};

// Whether the events go on whole CPUs, because the target's tasks must not inherit one of them.
// They then do not wait for an exec, and the caller has to drop the records of other tasks.
bool kp_fanout_widens(const struct kp_fanout_plan *plan);

// Opens on the CPUs that have a ring. Threads that exit meanwhile are no error.
bool kp_fanout_open(struct kp_fanout *fanout, const struct kp_fanout_plan *plan,
                    const struct kp_rings *rings, struct kp_error *err);

// For events that need buffers of their own kind.
struct kp_fanout_output {
    const struct kp_cpuset *cpus;
    // Is given each leader once it is open.
    bool (*connect)(void *context, int fd, int cpu, struct kp_error *err);
    void *context;
};

bool kp_fanout_open_to(struct kp_fanout *fanout, const struct kp_fanout_plan *plan,
                       const struct kp_fanout_output *output, struct kp_error *err);
void kp_fanout_close(struct kp_fanout *fanout);

// Once disabling returns, every record has been written.
void kp_fanout_enable(struct kp_fanout *fanout, bool on);

// Stops the events of one CPU, and starts them again at once.
void kp_fanout_restart(struct kp_fanout *fanout, int cpu);

// A thread that is being born can copy its parent's state just before a switch, and join the list
// of inherited events just after. Called now and then, this repeats a recent switch for it.
void kp_fanout_settle(struct kp_fanout *fanout);

struct kp_fanout_totals {
    uint64_t count; // of the leaders
    uint64_t lost;  // records that found their ring full, if the events have PERF_FORMAT_LOST
};

struct kp_fanout_totals kp_fanout_read(const struct kp_fanout *fanout);

// The same `lost`, or 0 without a read.
uint64_t kp_fanout_lost(const struct kp_fanout *fanout);
