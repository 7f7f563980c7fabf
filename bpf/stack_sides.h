// Which stack to take of a task that may be anywhere in the kernel.
#pragma once

#include "tracer.h"

struct task_struct___sides {
    unsigned int in_execve : 1;
} __attribute__((preserve_access_index));

// The flags for its user stack or, where it has none, its kernel stack. In an exec the registers
// may be of one program and the memory of the next.
static __always_inline __u32 stack_sides(struct task_struct *task, bool with_kernel,
                                         bool is_current)
{
    __u32 kernel = KP_STACK_KERNEL | (is_current ? KP_TRACING_FRAMES : 0);
    if (KP_FIELD(task, flags) & (PF_KTHREAD | PF_EXITING) ||
        BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___sides *)task, in_execve))
        return kernel;
    return KP_STACK_USER | (with_kernel ? kernel : 0);
}
