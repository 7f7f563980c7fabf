// Puts the frames of Python in the places of its dispatch loop's.
#pragma once

#include "runtime/python/code.h"

// One process's interpreter.
struct kp_python {
    struct kp_python_codes codes;
    struct kp_script_functions marks; // frames that are no functions
    const struct kp_module *module;   // only to compare with
    uint64_t loop_start;              // of _PyEval_EvalFrameDefault
    uint64_t loop_size;

    uint64_t loop_frame_bytes;  // 0 until one has been seen
    struct kp_map loop_callers; // the addresses that it has been seen to return to
};

// As `splice` in struct kp_runtime, for a struct kp_python.
void kp_python_splice(void *state, const struct kp_runtime_stack *stack, kp_spliced_frames *out);
