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
uint64_t kp_module_jit_offset(struct kp_module *module, uint64_t address, uint64_t time_ns);
