// What the kinds of module have in common, for this folder only.
#pragma once

#include "symbol/kernel.h"
#include "symbol/names.h"

// Each member is as the kp_module_ function of its name. One left NULL finds nothing.
struct kp_module_kind {
    const char *(*name)(struct kp_module *module, uint64_t offset);
    bool (*vaddr)(struct kp_module *module, uint64_t offset, uint64_t *vaddr);
    const char *(*function)(struct kp_module *module, uint64_t offset);
    const char *(*data_symbol)(struct kp_module *module, uint64_t offset, uint64_t *within);
    size_t (*frames)(struct kp_module *module, uint64_t offset, struct kp_source_frame *frames);
    bool (*find)(struct kp_module *module, const char *name, uint64_t *offset);
    bool (*offset)(struct kp_module *module, uint64_t vaddr, uint64_t *offset);
    // These two are as in kernel.h.
    bool (*region)(struct kp_module *module, uint64_t address, struct kp_kernel_region *region);
    const char *(*kernel_build_id)(struct kp_module *module);
    // Frees what the kind added to the module, but not the module.
    void (*clear)(struct kp_module *module);
};

// The first member of each kind's struct.
struct kp_module {
    const struct kp_module_kind *kind;
    size_t references;
    char *path;
    int root;                 // as kp_module_root gives it
    struct kp_modules *owner; // that shares it under `key`; may be NULL
    uint64_t key;
    struct kp_module_slot cfi;
};

// A zeroed struct of `size` bytes that starts with a module of one reference.
void *kp_module_new(size_t size, const struct kp_module_kind *kind, const char *path);

// Where the content of an ELF module comes from.
struct kp_object_origin {
    const char *path;
    struct kp_file *file; // may be NULL
    const char *build_id; // hexadecimal; may be empty
    const char *folder;   // the `symbols` option, or NULL
    bool is_own_vdso;
    bool may_search; // for the file, by its path and build id
};

struct kp_module *kp_object_new(const struct kp_object_origin *origin);
// `path` is /proc/kallsyms, or a copy of one.
struct kp_module *kp_kernel_new_listed(const char *path);
// For a kind whose offsets are addresses.
bool kp_same_address(struct kp_module *module, uint64_t address, uint64_t *result);

// `process` is a KP_FILE_JIT.
struct kp_module *kp_jit_new(struct kp_file *process);
// Makes a JIT stop reading its perf map if `process` is a later one that writes to the same name.
void kp_jit_give_way(struct kp_module *module, const struct kp_file *process);
void kp_jit_add_dump(struct kp_module *module, struct kp_file *dump);
