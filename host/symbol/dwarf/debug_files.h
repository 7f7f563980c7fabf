// The open files that a module's DWARF is in.
#pragma once

#include "symbol/elf/binary.h"

struct kp_debug_files {
    struct kp_binary *debug;
    struct kp_binary *shared;  // dwz's; may be NULL
    struct kp_binary *package; // a .dwp; may be NULL
};

// Changes if one of them is written to, but not if it is renamed or deleted.
uint64_t kp_debug_files_identity(const struct kp_debug_files *files);

// Also changes if one is replaced, or has its times set back after a write.
uint64_t kp_debug_files_version(const struct kp_debug_files *files);

// Leaves them NULL.
void kp_debug_files_close(struct kp_debug_files *files);
