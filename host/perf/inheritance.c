#include "perf/inheritance.h"

#include "base/sysfs.h"

#include <string.h>

enum {
    INTEL_ANY_THREAD = 1 << 21,
    SPE_PA_ENABLE = 1 << 1,
    SPE_PCT_ENABLE = 1 << 2,

    // The highest kernel.perf_event_paranoid at which anyone passes these checks.
    ALLOW_CPU = 0,
    ALLOW_KERNEL = 1,
};

static bool is_on(const struct kp_encoding *encoding, const char *prefix)
{
    return strncmp(encoding->pmu, prefix, strlen(prefix)) == 0;
}

static enum kp_inheritance checked_above(int64_t level)
{
    int64_t paranoid = INT64_MAX;
    kp_sysfs_number(&paranoid, "/proc/sys/kernel/perf_event_paranoid");
    return paranoid <= level ? KP_INHERIT_IF_NEEDED : KP_INHERIT_NEVER;
}

enum kp_inheritance kp_inheritance_of(const struct kp_encoding *encoding)
{
    const struct perf_event_attr *attr = &encoding->attr;
    // perf_trace_event_perm lets a copy pass, and generic events have no bits of a driver's.
    if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
        attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT)
        return KP_INHERIT_SAFE;
    // hw_breakpoint_parse wants CAP_SYS_ADMIN for an address of the kernel's. On x86, any beyond
    // the largest address space is one.
    if (attr->type == PERF_TYPE_BREAKPOINT)
        return attr->bp_addr >> 56 ? KP_INHERIT_NEVER : KP_INHERIT_SAFE;
    // These also read the probe's name again, from the memory of the task that forks.
    if (is_on(encoding, "uprobe") || is_on(encoding, "kprobe"))
        return KP_INHERIT_NEVER;
    // intel_pmu_hw_config. Only x86 calls its PMUs "cpu", "cpu_core" and so on.
    if (is_on(encoding, "cpu") && attr->config & INTEL_ANY_THREAD)
        return checked_above(ALLOW_CPU);
    // arm_spe_pmu_event_init and bts_event_init.
    if ((is_on(encoding, "arm_spe") && attr->config & (SPE_PA_ENABLE | SPE_PCT_ENABLE)) ||
        is_on(encoding, "intel_bts"))
        return checked_above(ALLOW_KERNEL);
    return KP_INHERIT_SAFE;
}

bool kp_inheritance_refuse(struct kp_error *err, const char *verb, const char *name)
{
    return kp_fail(err, KP_ERROR_UNSUPPORTED,
                   "cannot %s \"%s\" in the target's later threads: it needs privilege, so "
                   "inheriting it could fail the target's forks",
                   verb, name);
}
