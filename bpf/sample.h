// The constants of sample.bpf.c.
#pragma once

#include <linux/types.h>

struct kp_sample_settings {
    __u32 filters;      // the events are on whole CPUs, and the target is some tasks
    __u32 walks;        // a program takes the stacks
    __u32 samples_host; // perf may, though it is never in the scope of a machine or a cgroup
    // For the tracepoint of one system call: its number, and where struct pt_regs has that.
    __u32 syscall;
    __u32 syscall_offset; // 0 for any other tracepoint
};
