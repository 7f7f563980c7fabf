// What a script asks of live SPE, and the events that this machine will take for it.
#pragma once

#include "perf/events/event.h"
#include "perf/fanout.h"
#include "spe/machine.h"

struct kp_spe_request {
    struct kp_target *target;
    const char *event;   // with its slashes
    const char *symbols; // a directory of more debug files, or NULL
    size_t buffer_bytes; // for each CPU; 0 for the default
    size_t memory;
    uint64_t keep_ns;  // unless 0, the length of its history
    uint32_t left_out; // as for kp_spe_rows_new
    bool snapshot;
    bool paused;
};

// Zeroed, it is empty.
struct kp_spe_events {
    struct kp_event *event;
    KP_VEC(struct kp_fanout_event) leaders; // one for each PMU
    struct kp_cpuset cpus;                  // the target's that have one of those
    struct kp_spe_machine machine;
    uint64_t period; // as the hardware will have it
    bool user_only;  // for want of privilege
};

// Free `events` after a failure too.
bool kp_spe_events_resolve(struct kp_spe_events *events, const struct kp_spe_request *request,
                           struct kp_error *err);
void kp_spe_events_free(struct kp_spe_events *events);
