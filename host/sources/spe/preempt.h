// Takes CPUs from whatever runs on them, for the length of a context switch.
//
// An AUX buffer tells of its last bytes only when its event stops. Disabling a task's event calls
// on each thread that has inherited it, and loses what they do until it is enabled again. But the
// event also stops whenever its thread leaves the CPU, and for that, waking a thread there will do.
#pragma once

#include "base/cpuset.h"
#include "base/map.h"

// Zeroed, it is ready. For one thread at a time.
struct kp_preempter {
    struct kp_map threads; // by CPU, each started at its first need
};

// Removes from `cpus` each that has run a thread of the host's since the call began. It waits 10 ms
// at most, so one that is closed to the host, or has a real-time task on it, stays.
void kp_preempt(struct kp_preempter *preempter, struct kp_cpuset *cpus);

// Ends its threads, and leaves it zeroed.
void kp_preempter_free(struct kp_preempter *preempter);
