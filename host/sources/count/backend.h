// A way to read a plan's counters. Embed it in a struct of your own. Its calls come from one
// thread at a time: the collector's or the loop's.
#pragma once

#include "sources/count/tally.h"

struct kp_count_backend;

struct kp_count_backend_ops {
    // Adds all that has changed since it was last reported.
    void (*read)(struct kp_count_backend *backend, struct kp_tally *tally);
    // Reports threads that have exited, to make room for more. Only if `sweeps` is set.
    void (*sweep)(struct kp_count_backend *backend, struct kp_tally *tally);
    void (*enable)(struct kp_count_backend *backend, bool on);
    // On the loop thread, after the last read: reports what could not be told apart. May be NULL.
    void (*finish)(struct kp_count_backend *backend, struct kp_tally *tally);
    void (*free)(struct kp_count_backend *backend);
};

// It is opened disabled, or to start at the exec of a held command unless the plan is paused.
struct kp_count_backend {
    const struct kp_count_backend_ops *ops;
    bool sweeps;
    int sweep_fd;       // readable when a sweep is urgent; or -1
    uint64_t lost;      // times that a thread's counts found no room
    uint64_t uncertain; // threads that started while it attached, and may be left out
    bool merged;        // several later threads or processes have had to share a row
};

// Counts the target with descriptors of perf_event_open, for each thread or CPU. Borrows the plan.
struct kp_count_backend *kp_count_perf_open(const struct kp_count_plan *plan, struct kp_error *err);

// The same for the plan's uncore events, which no other backend counts.
struct kp_count_backend *kp_count_uncore_open(const struct kp_count_plan *plan,
                                              struct kp_error *err);

// Reads the name that a thread's row should have now. Leaves `comm` alone if the thread has gone.
void kp_count_read_name(const struct kp_count_plan *plan, pid_t pid, pid_t tid,
                        char comm[KP_COMM_SIZE]);

// Whether the tasks of `inner` are all in `outer`, or in a cgroup below it.
bool kp_count_cgroup_within(const struct kp_cgroup *inner, const struct kp_cgroup *outer);
