// The BTF of the running kernel and of its modules. Each is read when a look-up first comes to it.
#pragma once

#include "base/error.h"
#include "base/vec.h"

#include <stdint.h>

struct btf;

// Every module numbers its types from the end of the kernel's, so the upper half is its place in
// `modules` from 1, or 0 for a type of the kernel's. 0 is void.
typedef uint64_t kp_type_id;

struct kp_module_types {
    char *name;
    struct btf *btf;
};

// Zeroed, it has read nothing.
struct kp_kernel_types {
    struct btf *kernel;
    KP_VEC(struct kp_module_types) modules;
    bool is_alone; // `kernel` was set to a BPF object's types, which have no modules
};

bool kp_kernel_types_read(struct kp_kernel_types *types, struct kp_error *err);
void kp_kernel_types_close(struct kp_kernel_types *types);

// The types in order: the one after `id`, or 0 after the last. Call it only after a read.
kp_type_id kp_kernel_types_next(struct kp_kernel_types *types, kp_type_id id);

// What has the type `id`; NULL if there is no such type.
const struct btf *kp_kernel_types_holder(const struct kp_kernel_types *types, kp_type_id id);

// The id of the type that `from` refers to as `number`.
kp_type_id kp_kernel_types_follow(const struct kp_kernel_types *types, kp_type_id from,
                                  uint32_t number);

// A descriptor of a module's BTF in the kernel, for the caller to close; -1 if it has none.
int kp_kernel_types_open_module(const char *name);
