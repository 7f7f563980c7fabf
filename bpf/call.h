// What the tracers of system calls share: a thread's call in progress, on x86-64 and arm64.
#pragma once

#include "tracer.h"

enum {
    MAX_CALLS = 1024,
    MAX_ERRNO = 4095,
};

struct call {
    __u64 began_ns; // 0 between calls
    __u64 arguments[6];
    __u64 stack; // if it was taken at the start
    __u32 number;
    // It was open when tracing began. Its length is unknown, so it is a row only if it never ends.
    bool predates;
};

static __always_inline bool is_32_bit(struct task_struct *task)
{
    const __u64 x86_ts_compat = 0x2;
    const __u64 arm64_tif_32bit = 1 << 22;
    return bpf_core_field_exists(struct pt_regs, orig_ax)
               ? KP_FIELD(task, thread_info.status) & x86_ts_compat
               : KP_FIELD(task, thread_info.flags) & arm64_tif_32bit;
}

static __always_inline void read_arguments(struct call *call, struct pt_regs *x86)
{
    struct pt_regs___arm64 *arm64 = (void *)x86;
    __u64 *to = call->arguments;
    if (bpf_core_field_exists(x86->orig_ax)) {
        to[0] = KP_FIELD(x86, di), to[1] = KP_FIELD(x86, si), to[2] = KP_FIELD(x86, dx);
        to[3] = KP_FIELD(x86, r10), to[4] = KP_FIELD(x86, r8), to[5] = KP_FIELD(x86, r9);
    } else {
        to[0] = KP_FIELD(arm64, orig_x0), to[1] = KP_FIELD(arm64, regs[1]);
        to[2] = KP_FIELD(arm64, regs[2]), to[3] = KP_FIELD(arm64, regs[3]);
        to[4] = KP_FIELD(arm64, regs[4]), to[5] = KP_FIELD(arm64, regs[5]);
    }
}

// The call that a task of the target sleeps in; MAX_CALLS or more if none.
static __always_inline __u64 sleeping_call(const struct kp_tracer *tracer, struct task_struct *task)
{
    if (!kp_scope_has(tracer->scope, (__u32)KP_FIELD(task, pid)) ||
        !(state_of(task) & TASK_ASLEEP) ||
        KP_FIELD(task, flags) & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING) || is_32_bit(task))
        return MAX_CALLS;
    struct pt_regs *x86 = (void *)bpf_task_pt_regs(task);
    struct pt_regs___arm64 *arm64 = (void *)x86;
    return bpf_core_field_exists(x86->orig_ax) ? KP_FIELD(x86, orig_ax)
                                               : (__u64)KP_FIELD(arm64, syscallno);
}
