// What a counting source counts, and the kernel's groups that this takes. Once it is settled, any
// thread may read it, but `target` stays the loop thread's.
#pragma once

#include "perf/events/event.h"
#include "perf/inheritance.h"
#include "perf/open.h"
#include "process/target.h"

// What rows are split by.
enum kp_per {
    KP_PER_CPU = 1 << 0,
    KP_PER_CORE = 1 << 1,
    KP_PER_SOCKET = 1 << 2,
    KP_PER_NODE = 1 << 3,
    KP_PER_THREAD = 1 << 4,
    KP_PER_PROCESS = 1 << 5,
    KP_PER_CGROUP = 1 << 6,
    KP_PER_CLUSTER = 1 << 7,
    KP_PER_ANY_CPU = KP_PER_CPU | KP_PER_CORE | KP_PER_CLUSTER | KP_PER_SOCKET | KP_PER_NODE,
    KP_PER_ANY_TASK = KP_PER_THREAD | KP_PER_PROCESS,
};

enum kp_grouping {
    KP_GROUP_LEADS,
    KP_GROUP_JOINS,        // the group of the event before it
    KP_GROUP_JOINS_IF_FIT, // or else leads a new one
};

// One column of counts.
struct kp_counted {
    char *column;
    struct kp_event *event;
    enum kp_grouping grouping;
    struct kp_error *refusal; // why it cannot be counted, or NULL
};

// An event on one PMU: one descriptor wherever it is opened.
struct kp_count_slot {
    size_t counted; // index in the plan
    const struct kp_encoding *encoding;
    struct perf_event_attr attr;
    size_t leader;    // the slot of its group's, which is followed by the members
    bool multiplexed; // its group takes turns on hardware counters
};

struct kp_count_plan {
    struct kp_target *target;
    struct kp_cpuset cpus; // the target's, as they were when the plan was made
    unsigned per;
    uint64_t every_ns; // or 0
    size_t memory;
    bool paused;
    KP_VEC(struct kp_counted) counted;

    // Set by kp_count_plan_settle.
    KP_VEC(struct kp_count_slot) slots;
    bool user_only; // for want of privilege, kernel mode is left out
    bool split;     // a group that did not have to stay whole was too large
    KP_VEC(int) trials;
};

// Takes a reference to `target`.
struct kp_count_plan *kp_count_plan_new(struct kp_target *target);
void kp_count_plan_free(struct kp_count_plan *plan);

bool kp_count_plan_add(struct kp_count_plan *plan, const char *column, const char *spec,
                       enum kp_grouping grouping, struct kp_error *err);

// Tries each event and group. An event that this machine or user cannot count gets a `refusal`
// and no slot; a group that cannot be is an error.
bool kp_count_plan_settle(struct kp_count_plan *plan, struct kp_error *err);

// Closes what was tried. Call it once the real events are open: the kernel takes a tenth of a
// second to let go of a tracepoint's last user.
void kp_count_plan_end_trials(struct kp_count_plan *plan);

// An event that the target's later threads would inherit, and that is at least that unfit for it;
// or NULL.
const struct kp_event *kp_count_plan_privileged(const struct kp_count_plan *plan,
                                                enum kp_inheritance least);

// Whether the slot's group opens on `cpu`; all do on -1.
bool kp_count_slot_runs_on(const struct kp_count_plan *plan, size_t slot, int cpu);

// Whether the slot's group counts a device, and not the target.
bool kp_count_slot_is_uncore(const struct kp_count_plan *plan, size_t slot);
