// What the host and the baseline build of the programs share: see baseline.h.
#pragma once

#include <linux/types.h>

// Where a task's user registers are, for a kernel that has no helper to say so.
struct kp_saved_registers {
    __u32 stack;    // in struct task_struct, the pointer to its kernel stack
    __u32 in_stack; // of struct pt_regs
};

// The largest value of task storage.
#define KP_MOST_TASK_BYTES 16384
