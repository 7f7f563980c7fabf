// The module of one process's generated code. For the loop thread only.
#pragma once

#include "symbol/file.h"
#include "symbol/module.h"

// `process` is a KP_FILE_JIT.
struct kp_module *kp_jit_new(struct kp_file *process);
// The same code under the name of a file that it lies in. `module` is borrowed.
struct kp_module *kp_jit_new_in_file(struct kp_module *module, const char *path);
// Makes a JIT stop reading its perf map if `process` is a later one that writes to the same name.
void kp_jit_give_way(struct kp_module *module, const struct kp_file *process);
void kp_jit_add_dump(struct kp_module *module, struct kp_file *dump);
