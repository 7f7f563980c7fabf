// Where a sampler's events go, and whether a BPF program runs at their overflows.
//
// An event that threads inherit starts each with a whole period, so it never samples one that lives
// less long, and attaching takes a descriptor for each thread on each CPU. An event on each CPU has
// neither fault, but interrupts the target's neighbours and wakes idle CPUs too.
#pragma once

#include "sources/sample/request.h"

struct kp_sample_choice {
    bool on_cpus;       // the target is some tasks, and the program drops the samples of all others
    bool walks;         // the program takes the stacks, if this kernel lets it
    bool sends_samples; // with their stacks, so that perf need write none
    // Unless NULL, the program runs at this raw tracepoint and not at the overflows. See program.h.
    const char *raw_tracepoint;
    int syscall; // the one that it is to heed there, or -1 for all
};

// Fails if the request names a backend that cannot serve it.
bool kp_sample_choose(const struct kp_sample_request *request, const struct kp_sample_group *group,
                      struct kp_sample_choice *plan, struct kp_error *err);
