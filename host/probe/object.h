// One of the BPF objects that are built into the host. All that it has in the kernel belongs to
// descriptors, and goes with them.
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct bpf_object;

// Zeroed, it is closed.
struct kp_bpf {
    struct bpf_object *object;
    KP_VEC(struct bpf_link *) links;
};

// Opens bpf/NAME.bpf.c's object, for its maps and programs to be set up with libbpf.
bool kp_bpf_open(struct kp_bpf *bpf, const char *name, struct kp_error *err);
void kp_bpf_close(struct kp_bpf *bpf);

// Loads it, and attaches each program that is to be loaded and whose section names an event.
bool kp_bpf_start(struct kp_bpf *bpf, struct kp_error *err);

// Attaches a raw tracepoint program whose section names none, if this kernel has `tracepoint`.
void kp_bpf_attach_if_present(struct kp_bpf *bpf, const char *program, const char *tracepoint);

// Descriptors of a started object, which it owns.
int kp_bpf_map(const struct kp_bpf *bpf, const char *name);
int kp_bpf_program(const struct kp_bpf *bpf, const char *name);

// Runs a raw tracepoint program once, with zeros as arguments: on `cpu`, interrupting what runs
// there, or with -1 in the calling thread. On failure errno says why.
bool kp_bpf_run(int program, int cpu);
