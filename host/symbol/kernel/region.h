// How a kernel is laid out, as a recording stores it. For the loop thread only.
#pragma once

#include "symbol/module.h"

enum kp_kernel_region_kind {
    KP_REGION_CORE,
    KP_REGION_MODULE,
    KP_REGION_PROGRAM, // one function that was made at run time
};

struct kp_kernel_region {
    enum kp_kernel_region_kind kind;
    uint64_t start;
    uint64_t end;
    // Of a module, "[ext4]" or a path; of a program, its symbol; of the core, the symbol at
    // `reference`, which shows how far that boot had moved it.
    const char *name;
    uint64_t reference;
};

// The part of a live or recorded kernel that holds `address`. The module owns the name.
bool kp_kernel_region(struct kp_module *kernel, uint64_t address, struct kp_kernel_region *region);

// In hexadecimal; empty if it is not known.
const char *kp_kernel_build_id(struct kp_module *kernel);
