// A task's scheduling state, whose field has changed its name and size.
#pragma once

#include "baseline.h"
#include "kernel.h"

struct task_struct___stated {
    long state; // until Linux 5.13
} __attribute__((preserve_access_index));

static __always_inline __u32 read_state(struct task_struct *task)
{
    if (KP_BASELINE && !bpf_core_field_exists(task->__state))
        return BPF_CORE_READ((struct task_struct___stated *)task, state);
    return BPF_CORE_READ(task, __state);
}

// The same, for a pointer whose type the verifier knows.
static __always_inline __u32 state_of(struct task_struct *task)
{
    return KP_BASELINE ? read_state(task) : task->__state;
}
