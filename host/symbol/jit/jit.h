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

// What the unwinder needs. These take any module, and find nothing in one of another kind.

// A jitdump's record of the .eh_frame of one piece of code.
struct kp_jit_unwinding {
    uint64_t position; // in the file
    size_t size;
    uint64_t code_size;
    uint64_t within; // the distance from the code's start of the offset that was asked for
};

bool kp_jit_unwinding_at(struct kp_module *module, uint64_t offset,
                         struct kp_jit_unwinding *record);
// The record's bytes, which the caller frees; NULL if they cannot be read.
void *kp_jit_read_unwinding(struct kp_module *module, const struct kp_jit_unwinding *record);

// Whether a live process has a jitdump in which that code is not yet written.
bool kp_jit_awaits_dump(struct kp_module *module, uint64_t offset);
// Reads from that process, as it is now.
bool kp_jit_read_memory(struct kp_module *module, uint64_t address, void *bytes, size_t size);
