// The BTF of the running kernel and of its modules. Each is read when a look-up first comes to it.
#pragma once

#include "base/error.h"
#include "bpf/btf_file.h"
#include "symbol/types/types.h"

struct kp_module_types {
    char *name;
    struct kp_btf btf;
};

// Zeroed, it has read nothing. Every module numbers its types from the end of the kernel's, so the
// upper half of an id is the module's place in `modules` from 1, or 0 for a type of the kernel's.
struct kp_kernel_types {
    struct kp_types model; // usable after a read
    struct kp_btf kernel;
    KP_VEC(struct kp_module_types) modules;
    bool is_alone; // `kernel` was set to a BPF object's types, which have no modules
};

bool kp_kernel_types_read(struct kp_kernel_types *types, struct kp_error *err);
void kp_kernel_types_close(struct kp_kernel_types *types);

// Where a per-CPU variable lies in each CPU's area. False if the kernel's BTF lists no such one.
bool kp_kernel_types_per_cpu(struct kp_kernel_types *types, const char *name, uint32_t *offset);

// A descriptor of a module's BTF in the kernel, for the caller to close; -1 if it has none.
int kp_kernel_types_open_module(const char *name);
