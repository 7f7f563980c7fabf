// What this process may do, for messages that name what it lacks.
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

// CAP_SYS_ADMIN stands in for CAP_PERFMON and CAP_BPF, as in the kernel.
bool kp_has_capability(int capability);

static inline bool kp_may_load_bpf(void)
{
    return kp_has_capability(CAP_BPF) && kp_has_capability(CAP_PERFMON);
}
