// Names for a runtime's frames: a module whose offsets stand for places in scripts.
#pragma once

#include "base/map.h"
#include "unwind/unwind.h"

#include <sys/types.h>

// Zero it, and set the first two members.
struct kp_script_functions {
    enum kp_code_kind kind;
    const char *module_name; // such as "[python]"

    struct kp_module *module;
    struct kp_map offsets; // by the hash of a place
};

// Lets the source files of a live process's functions be listed. Call it before the first frame.
void kp_script_functions_place(struct kp_script_functions *functions, pid_t pid);

// Stacks that have its frames keep their names.
void kp_script_functions_free(struct kp_script_functions *functions);

// The frame for a line of a function. The strings are copied; `file` may be NULL and `line` 0. It
// hashes them, so keep the result for code that is seen again, for as long as that code is the
// same.
struct kp_unwind_frame kp_script_frame(struct kp_script_functions *functions, const char *name,
                                       const char *file, uint32_t line);
