// Lets a language runtime step over a frame of the code that it generated, in a stack dump.
#pragma once

#include "symbol/cfi/rules.h"

struct kp_runtime_frame;

struct kp_foreign_frame {
    uint64_t pc, sp, fp; // a step replaces these with the caller's
    bool is_calling;     // `pc` is a return address; else it was interrupted
    uint32_t index;      // in the stack, from the innermost frame
    const struct kp_cfi_registers *registers;
    const struct kp_cfi_stack *stack;
    bool has_file;
    const struct kp_runtime_frame *captured; // by the hooks of all runtimes
    size_t captured_count;
};

enum kp_foreign_step {
    KP_FOREIGN_NOT_MINE,
    KP_FOREIGN_MOVED,
    KP_FOREIGN_STUCK, // it is the runtime's, so a guess would be wrong, and its caller is not known
};

struct kp_foreign_stepper {
    enum kp_foreign_step (*step)(void *state, struct kp_foreign_frame *frame); // NULL for none
    void *state;
    const struct kp_runtime_frame *captured;
    size_t captured_count;
};
