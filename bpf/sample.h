// The constants of sample.bpf.c.
#pragma once

#include <linux/types.h>

struct kp_sample_settings {
    __u32 filters; // the events are on whole CPUs, and the target is some tasks
    __u32 walks;   // a program takes the stacks
};
