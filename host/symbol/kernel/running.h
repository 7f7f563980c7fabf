// The module of the running kernel, or of a copy of its symbol list.
#pragma once

#include "symbol/module.h"

// `path` is /proc/kallsyms, or a copy of one.
struct kp_module *kp_kernel_new_listed(const char *path);

// The module that names an address of the running kernel as it was at `time_ns`: `module` itself,
// or that of a BPF program. It is borrowed. Ask soon, since a program that is gone has no name.
struct kp_module *kp_kernel_at(struct kp_module *module, uint64_t address, uint64_t time_ns);
