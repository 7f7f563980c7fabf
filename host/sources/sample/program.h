// The BPF program that runs at the overflows of a sampler's events: bpf/sample.bpf.c.
#pragma once

#include "bpf/takers.h"
#include "sources/sample/backend.h"

// Zeroed, it is closed. It must not move while it is open.
struct kp_sample_program {
    struct kp_sample_choice plan; // less `walks` where this kernel cannot
    struct kp_scope *scope;
    struct kp_ring ring; // of stacks, for the sampler to drain
    struct kp_takers takers;
    int filter;
};

// Close it after a failure too.
bool kp_sample_program_open(struct kp_sample_program *program, struct kp_sample_choice plan,
                            struct kp_target *target, size_t ring_bytes, struct kp_error *err);
void kp_sample_program_close(struct kp_sample_program *program);

// Has it run for the event `fd`, and for those that are inherited from it.
bool kp_sample_program_attach(const struct kp_sample_program *program, int fd,
                              struct kp_error *err);
