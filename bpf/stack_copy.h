// In the baseline a program cannot read another task's memory. So before it visits the tasks, the
// host copies the stacks of those that sleep into a map, a block to an entry.
#pragma once

#include "stack.h"

struct kp_copy_key {
    __u32 tid;
    __u32 switches; // the thread's count of them: a copy is of no use once it has run
    __u64 address;  // of a block, or of a string that its system call was given
};

enum {
    KP_COPIED_BLOCKS = 16384
};
