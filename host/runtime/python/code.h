// The names of one process's code objects.
#pragma once

#include "programs/runtime/python_process.h"
#include "runtime/functions.h"
#include "runtime/runtime.h"

// Zero it, and set `layout` and the first two members of `functions`.
struct kp_python_codes {
    struct python_layout layout;
    struct kp_script_functions functions;
    struct kp_map codes;  // by address and identity
    struct kp_map places; // offsets in `functions`, by those and a position
};

void kp_python_codes_free(struct kp_python_codes *codes);

// Takes in the code objects that a stack has copies of. Call it once for each stack, first.
void kp_python_codes_learn(struct kp_python_codes *codes, const struct kp_runtime_stack *stack);

// The frame of a captured call. False for one of the interpreter's own, which no traceback shows.
bool kp_python_codes_frame(struct kp_python_codes *codes, pid_t pid,
                           const struct kp_runtime_frame *call, struct kp_unwind_frame *frame);
