// One of the BPF objects that are built into the host. All that it has in the kernel belongs to
// descriptors, and goes with them.
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "programs/saved_registers.h"

struct bpf_object;

// Zeroed, it is closed.
struct kp_bpf {
    struct bpf_object *object;
    // Set it before loading an object that shares maps or attaches by type, which takes longer.
    bool needs_libbpf;
    // Descriptors, in the object's order, if the kernel did the loading; else libbpf has them.
    KP_VEC(int) maps;
    KP_VEC(int) programs;
    KP_VEC(int) links;
};

// Sets sizes, initial values and the programs to load with libbpf's calls. It may be called twice.
typedef void kp_bpf_configure(struct bpf_object *object, const void *context);

// Whether bpf/NAME.bpf.c is also built for the baseline: see bpf/baseline.h.
bool kp_bpf_has_baseline(const char *name);

// Reads bpf/NAME.bpf.c, in the build that suits the kernel, without loading it.
bool kp_bpf_read(struct kp_bpf *bpf, const char *name, struct kp_error *err);

// Loads bpf/NAME.bpf.c. Close it after a failure too.
bool kp_bpf_load(struct kp_bpf *bpf, const char *name, kp_bpf_configure *configure,
                 const void *context, struct kp_error *err);
void kp_bpf_close(struct kp_bpf *bpf);

// Attaches a program, unless it was left out, to the raw tracepoint that its section names. If this
// kernel has none of that name, `err->errnum` is ENOENT.
bool kp_bpf_attach(struct kp_bpf *bpf, const char *program, struct kp_error *err);

// Detaches all that was attached, the latest first.
void kp_bpf_detach(struct kp_bpf *bpf);

// Fills `err` for a failure to `verb` ("load", "attach") a program. Returns false.
bool kp_bpf_explain(struct kp_error *err, int errnum, const char *verb);

// Fails unless enough are free to load `object`, which libbpf would take for something else.
bool kp_bpf_has_descriptors(const struct bpf_object *object, struct kp_error *err);

// Borrowed descriptors.
int kp_bpf_map(const struct kp_bpf *bpf, const char *name);
int kp_bpf_program(const struct kp_bpf *bpf, const char *name);

// Runs a raw tracepoint program once, with zeros as arguments: on `cpu`, interrupting what runs
// there, or with -1 in the calling thread. On failure errno says why.
bool kp_bpf_run(int program, int cpu);

// Where a task's user registers are. The kernel is asked only the first time.
bool kp_bpf_saved_registers(struct kp_saved_registers *registers, struct kp_error *err);

// Whether the host numbers tasks as the kernel does.
bool kp_bpf_in_first_pid_namespace(void);
