// The BPF program that runs at each sample of a sampler: bpf/sample.bpf.c.
//
// It runs at the overflows of the events, but for a tracepoint's. While a program is attached to
// such an event, the kernel drops the firings that interrupt other BPF work, for all who watch
// them. So there it is a callback of its own, on the raw tracepoint, which comes after perf's.
#pragma once

#include "bpf/takers.h"
#include "sources/sample/backend.h"

// Zeroed, it is closed. It must not move while it is open.
struct kp_sample_program {
    struct kp_sample_choice plan; // less `walks` where this kernel cannot
    struct kp_scope *scope;
    struct kp_ring ring; // of stacks, for the sampler to drain
    struct kp_takers takers;
    int fd;
    // On a raw tracepoint: an event that keeps perf's callback in its place, and the program's
    // link.
    int first_event;
    int link;
};

// `attr` is that of the events. Close it after a failure too.
bool kp_sample_program_open(struct kp_sample_program *program, struct kp_sample_choice plan,
                            const struct perf_event_attr *attr, struct kp_target *target,
                            size_t ring_bytes, struct kp_error *err);
void kp_sample_program_close(struct kp_sample_program *program);

// Has it run for the event `fd`, and for those that are inherited from it.
bool kp_sample_program_attach(const struct kp_sample_program *program, int fd,
                              struct kp_error *err);

// Call it before enabling the events, and after disabling them.
void kp_sample_program_enable(struct kp_sample_program *program, bool on);
