// A module is whatever gives names to addresses: an ELF file, the vDSO, the kernel, or one
// process's JIT code. Getting one reads nothing; each index is built when first needed.
// For the loop thread only.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Counted. It may outlive the kp_modules that made it.
struct kp_module;

// The root in which to open the paths that a module names, for kp_path_open. It is borrowed.
int kp_module_root(const struct kp_module *module);

struct kp_module *kp_module_retain(struct kp_module *module);
void kp_module_release(struct kp_module *module);

// Whether the code at one address can change without a new mapping, as a JIT's does.
bool kp_module_is_jit(const struct kp_module *module);

// The offset that stands for what a JIT module had at `address` at that time. In every other
// module a location is its file offset. Neighbouring addresses get neighbouring offsets.
// A time of UINT64_MAX stands for whatever was put there last.
uint64_t kp_module_jit_offset(struct kp_module *module, uint64_t address, uint64_t time_ns);

// A number that changes when a module's names may have, as when a JIT writes more of them. Unless
// `at_once`, finding that out takes at most a fifth of the time.
uint64_t kp_module_revision(struct kp_module *module, bool at_once);

// As kp_module_retain and kp_module_release, for a reference that a mapping holds.
struct kp_module *kp_module_retain_mapped(struct kp_module *module);
void kp_module_release_mapped(struct kp_module *module);

// Whether a module keeps a file open that no process maps any longer. Caches should let it go.
bool kp_module_is_unmapped(const struct kp_module *module);
// How many such modules there are.
size_t kp_module_count_unmapped(void);

// Whether the caller's reference is the only one.
bool kp_module_is_unshared(const struct kp_module *module);
