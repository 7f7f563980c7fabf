// The BPF program that runs at the overflows of a sampler's events: bpf/sample.bpf.c.
#pragma once

#include "bpf/object.h"
#include "bpf/ring.h"
#include "sources/sample/backend.h"

// Zeroed, it is closed. It must not move while it is open.
struct kp_sample_program {
    struct kp_sample_choice plan; // less `walks` where this kernel cannot
    struct kp_scope *scope;
    struct kp_ring ring; // of stacks, for the sampler to drain
    bool has_walker;
    uint32_t runtimes;       // whose hooks are loaded
    uint32_t known_runtimes; // those that it may come to have
    struct kp_bpf filter;
    struct kp_bpf walker;
};

// Close it after a failure too.
bool kp_sample_program_open(struct kp_sample_program *program, struct kp_sample_choice plan,
                            struct kp_target *target, size_t ring_bytes, struct kp_error *err);
void kp_sample_program_close(struct kp_sample_program *program);

// Has it run for the event `fd`, and for those that are inherited from it.
bool kp_sample_program_attach(const struct kp_sample_program *program, int fd,
                              struct kp_error *err);

// Loads the hooks of runtimes that have been found since the last call.
void kp_sample_program_update(struct kp_sample_program *program);
