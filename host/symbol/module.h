// A module is whatever gives names to addresses: an ELF file, the vDSO, the kernel, or one
// process's JIT code. Getting one reads nothing; each index is built when first needed.
// For the loop thread only.
#pragma once

#include "symbol/file.h"

// Counted. It may outlive the kp_modules that made it.
struct kp_module;

// Finds modules, and shares one among all mappings of the same content while anything holds it.
struct kp_modules;

struct kp_modules *kp_modules_new_live(void);
void kp_modules_free(struct kp_modules *modules);

// These give a new reference, never NULL: a module without content still has a name.
// `file` is borrowed and may be NULL.
struct kp_module *kp_modules_get(struct kp_modules *modules, const struct kp_mapped *mapped,
                                 struct kp_file *file);
// The kernel with its modules and BPF programs. Its offsets are the addresses themselves.
struct kp_module *kp_modules_kernel(struct kp_modules *modules);

struct kp_module *kp_module_retain(struct kp_module *module);
void kp_module_release(struct kp_module *module);

// Whether the code at one address can change without a new mapping, as a JIT's does.
bool kp_module_is_jit(const struct kp_module *module);

// The offset that stands for what a JIT module had at `address` at that time. In every other
// module a location is its file offset.
uint64_t kp_module_jit_offset(struct kp_module *module, uint64_t address, uint64_t time_ns);
