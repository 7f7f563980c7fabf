// Which threads belong to a target of tasks, and when. It tells the target's records from the
// others that an event on whole CPUs gives.
#pragma once

#include "base/map.h"
#include "process/model.h"

// Zeroed, it is empty.
struct kp_members {
    struct kp_map spans; // by tid
};

// For a thread that the target had from the start.
void kp_members_add(struct kp_members *members, pid_t tid);

// Takes the changes of the target's processes, in order of time. A held command joins at its exec.
void kp_members_apply(struct kp_members *members, const struct kp_change *change);

bool kp_members_include(const struct kp_members *members, pid_t tid, uint64_t time_ns);

// Drops the threads that had exited by then.
void kp_members_forget(struct kp_members *members, uint64_t time_ns);

void kp_members_free(struct kp_members *members);
