// Follows the forks, execs, mappings, names and exits of a live target into a process model.
// The target's sources share one. It is on even while they are paused, since a disabled event
// hears of no mappings. Sources reach it through their resolvers. For the loop thread only.
#pragma once

#include "process/model.h"
#include "process/target.h"

// A source's share. Zeroed, it has none.
struct kp_sideband_user {
    struct kp_sideband *sideband;
    struct kp_model *model;
    struct kp_modules *modules;
    uint64_t needs_from_ns; // the user keeps it at the earliest time that it may still ask about
    const char *symbols;    // set it just before joining, for a directory of more debug files
};

// `user` must not move until it leaves. With `data`, mappings that hold no code are followed too.
bool kp_sideband_join(struct kp_sideband_user *user, struct kp_target *target, bool data,
                      struct kp_error *err);
void kp_sideband_leave(struct kp_sideband_user *user);

// Brings the model at least up to the watermark of whatever feed was taken from before this call.
void kp_sideband_update(struct kp_sideband *sideband);

// For what has no feed of its own: makes the next update of any sideband reach the present.
void kp_sideband_sync(struct kp_sideband *sideband);

// Whether the thread was then one of a target of tasks.
bool kp_sideband_includes(const struct kp_sideband *sideband, pid_t tid, uint64_t time_ns);

// From now on it wakes the loop thread when a process maps a language runtime, or such a process
// forks, so that the walker can be told before that process's first wait.
void kp_sideband_expect_runtimes(struct kp_sideband *sideband);
// The next such process, as of the last update; 0 if there is none.
pid_t kp_sideband_take_newcomer(struct kp_sideband *sideband);

// The records that it has missed.
uint64_t kp_sideband_lost(const struct kp_sideband *sideband);
