// What the kinds of module have in common, for host/symbol and what caches on a module.
#pragma once

#include "base/map.h"

struct kp_kernel_region;
struct kp_module;
struct kp_source_frame;

// Each member is as the kp_module_ function of its name. One left NULL finds nothing.
struct kp_module_kind {
    const char *(*name)(struct kp_module *module, uint64_t offset);
    bool (*vaddr)(struct kp_module *module, uint64_t offset, uint64_t *vaddr);
    const char *(*function)(struct kp_module *module, uint64_t offset);
    const char *(*data_symbol)(struct kp_module *module, uint64_t offset, uint64_t *within);
    size_t (*frames)(struct kp_module *module, uint64_t offset, struct kp_source_frame *frames);
    bool (*find)(struct kp_module *module, const char *name, uint64_t *offset);
    bool (*offset)(struct kp_module *module, uint64_t vaddr, uint64_t *offset);
    const char *(*build_id)(struct kp_module *module);
    uint64_t (*jit_offset)(struct kp_module *module, uint64_t address, uint64_t time_ns);
    uint64_t (*revision)(struct kp_module *module, bool at_once);
    // These two are as in kernel/region.h.
    bool (*region)(struct kp_module *module, uint64_t address, struct kp_kernel_region *region);
    const char *(*kernel_build_id)(struct kp_module *module);
    // The two steps of kp_modules_prepare. The second is on a worker, and may not warn. It may
    // overwrite the offsets, which ascend.
    void (*find_files)(struct kp_module *module, bool with_frames);
    void (*prepare)(struct kp_module *module, uint64_t *offsets, size_t count, bool with_frames);
    // Frees what the kind added to the module, but not the module.
    void (*clear)(struct kp_module *module);
};

// A place for a module's unwind table, zeroed at first. `release` runs before any Elf ends.
struct kp_module_slot {
    void *object;
    void (*release)(void *object);
};

// The first member of each kind's struct.
struct kp_module {
    const struct kp_module_kind *kind;
    size_t references;
    size_t mappings;
    bool holds_file;
    bool is_unmapped;
    char *path;
    int root;             // as kp_module_root gives it
    struct kp_map *owner; // that shares it under `key`; may be NULL
    uint64_t key;
    struct kp_module_slot cfi;
    struct kp_module_slot derived; // the rules from other sources
    const char *language;          // set if it stands for a runtime's frame: see script_path.h
    bool is_recognised;            // the runtimes have been asked about it,
    uint32_t runtimes;             // and these have claimed it: a bit for each
};

// A zeroed struct of `size` bytes that starts with a module of one reference.
void *kp_module_new(size_t size, const struct kp_module_kind *kind, const char *path);

// For a kind whose offsets are addresses.
bool kp_same_address(struct kp_module *module, uint64_t address, uint64_t *result);
