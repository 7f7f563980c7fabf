// Names for a runtime's frames: a module whose offsets stand for places in scripts.
#pragma once

#include "base/map.h"
#include "unwind/unwind.h"

// Zero it, and set the first two members.
struct kp_script_functions {
    enum kp_code_kind kind;
    const char *module_name; // such as "[python]"

    struct kp_module *module;
    struct kp_map offsets; // by the hash of a place
};

// Stacks that have its frames keep their names.
void kp_script_functions_free(struct kp_script_functions *functions);

// The frame for a line of a function. The strings are copied; `file` may be NULL and `line` 0. It
// hashes them, so keep the result for code that is seen again, for as long as that code is the
// same.
struct kp_unwind_frame kp_script_frame(struct kp_script_functions *functions, const char *name,
                                       const char *file, uint32_t line);
