// The BPF programs that are loaded. One may take the place of another at any moment, so an address
// is fixed to its program while that is still there, and not when its name is asked for.
#pragma once

#include "base/vec.h"
#include "symbol/module.h"

struct kp_program_function {
    uint64_t start;
    uint64_t end;
    uint32_t program;         // its id
    uint64_t loaded_ns;       // by kp_now_ns
    uint64_t seen_ns;         // when it was last known to be loaded
    struct kp_module *module; // NULL until it is asked for
};

// Zeroed, it is empty. Without CAP_SYS_ADMIN it stays so.
struct kp_programs {
    KP_VEC(struct kp_program_function) functions; // by start
    uint32_t last_id;
    uint64_t listed_ns;
};

void kp_programs_free(struct kp_programs *programs);

// Adds the programs that were loaded since the last call.
void kp_programs_list(struct kp_programs *programs);

// The function last listed at `address`, or NULL. It may be gone.
struct kp_program_function *kp_programs_find(struct kp_programs *programs, uint64_t address);

// A module that holds for good the name of the function that was at `address` at `time_ns`, or
// NULL. It is borrowed. `name_at` gives the name that an address of `kernel` has now, or NULL.
struct kp_module *kp_programs_at(struct kp_programs *programs, uint64_t address, uint64_t time_ns,
                                 struct kp_module *kernel,
                                 const char *(*name_at)(struct kp_module *, uint64_t));
