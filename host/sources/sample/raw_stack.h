// The stack of a perf sample, as the resolver takes it.
#pragma once

#include "perf/parse.h"
#include "resolve/raw_stack.h"

static inline enum kp_cpu_mode kp_sample_mode(const struct kp_sample *sample)
{
    return sample->cpu_mode == PERF_RECORD_MISC_USER     ? KP_MODE_USER
           : sample->cpu_mode == PERF_RECORD_MISC_KERNEL ? KP_MODE_KERNEL
                                                         : KP_MODE_OTHER;
}

// `raw` points into the sample's record, and to `dump` if it has one. A call chain that ends in a
// second PERF_CONTEXT_USER stands for a stack that was cut.
void kp_sample_raw_stack(const struct perf_event_attr *attr, const struct kp_sample *sample,
                         struct kp_raw_stack *raw, struct kp_stack_dump *dump);
