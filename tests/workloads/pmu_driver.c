// A library to preload into the host: it applies the rules of Linux's drivers for the CPUs' PMUs to
// hardware events, and opens task-clock for each that passes. So every count is the CPU time.
//
// PMU_DRIVER is "VENDOR COUNTERS": intel, icelake (with `slots` and its register of metrics),
// sapphirerapids (with `mem-loads-aux`), amd or arm, and the number of general-purpose counters. A
// second number gives a second kind of core that many: Intel's cpu_atom, or Arm's second PMU. A
// group cannot span kinds. It writes to standard error the precision of each event that starts to
// sample, and each event whose copy would fail the target's fork.
// flags: -shared -fPIC -ldl
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    MAX_DESCRIPTORS = 1 << 16,
    ARM_PMU_TYPE = 8, // as in tests/support/machines.lua
    SECOND_PMU_TYPE = 10,
    ARM_CYCLES = 0x11,
    SLOTS = 0x400,
    MEM_LOADS = 0x01cd,
    MEM_LOADS_AUX = 0x8203,
    ANY_THREAD = 1 << 21,
    LOW_COUNTERS = 4,
};

// The counters that a group takes.
struct group {
    bool on_second_pmu;
    bool led_by_slots;
    bool has_loads_aux;
    bool leader_unchecked; // it takes a counter that the kernel's check overlooks
    unsigned fixed;        // a bit for each
    int general;
    int low; // of those, events that only the first four can count
};

static struct group groups[MAX_DESCRIPTORS];
static char vendor[16];
static int counters, second_counters;

static bool is(const char *name)
{
    return strcmp(vendor, name) == 0;
}

static bool is_generic(const struct perf_event_attr *attr, __u64 config)
{
    return attr->type == PERF_TYPE_HARDWARE && (__u32)attr->config == config;
}

static bool is_on_second_pmu(const struct perf_event_attr *attr)
{
    bool has_pmu_in_config = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
    return second_counters &&
           (has_pmu_in_config ? attr->config >> 32 : attr->type) == SECOND_PMU_TYPE;
}

static bool is_raw(const struct perf_event_attr *attr, __u64 config)
{
    return attr->type >= PERF_TYPE_RAW && attr->config == config;
}

static bool is_metric(const struct perf_event_attr *attr)
{
    return is("icelake") && attr->type == PERF_TYPE_RAW && attr->config >= 0x8000 &&
           attr->config <= 0x8700 && (attr->config & 0xff) == 0;
}

// The bit of the event's fixed counter, or 0.
static unsigned fixed_counter(const struct perf_event_attr *attr)
{
    if (is("amd"))
        return 0;
    if (is_generic(attr, PERF_COUNT_HW_CPU_CYCLES) || is_raw(attr, is("arm") ? ARM_CYCLES : 0x3c))
        return 1;
    if (is("arm"))
        return 0;
    if (is_generic(attr, PERF_COUNT_HW_INSTRUCTIONS))
        return 2;
    if (is_generic(attr, PERF_COUNT_HW_REF_CPU_CYCLES))
        return 4;
    return is("icelake") && !is_on_second_pmu(attr) && is_raw(attr, SLOTS) ? 8 : 0;
}

// After intel_icl_event_constraints.
static bool needs_low_counter(const struct perf_event_attr *attr)
{
    unsigned code = attr->config & 0xff;
    return is("icelake") && attr->type == PERF_TYPE_RAW &&
           ((code >= 0x03 && code <= 0x0a) || (code >= 0x1f && code <= 0x28) ||
            (code >= 0x48 && code <= 0x56) || (code >= 0x60 && code <= 0x8b) ||
            (code >= 0xd0 && code <= 0xe6));
}

static void take_counter(struct group *group, const struct perf_event_attr *attr)
{
    unsigned fixed = fixed_counter(attr);
    if (fixed & ~group->fixed) {
        group->fixed |= fixed;
    } else if (!is_metric(attr)) {
        group->general++;
        group->low += needs_low_counter(attr);
    }
}

static int counters_of(const struct group *group)
{
    return group->on_second_pmu ? second_counters : counters;
}

// forward_event_to_ibs, perf_ibs_init and IBS's PERF_PMU_CAP_NO_EXCLUDE.
static int check_ibs(const struct perf_event_attr *attr)
{
    if (attr->precise_ip > 2 || attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        return EOPNOTSUPP;
    if (!is_generic(attr, PERF_COUNT_HW_CPU_CYCLES) && !is_raw(attr, 0x76) && !is_raw(attr, 0xc1))
        return ENOENT;
    bool excludes = attr->exclude_user || attr->exclude_kernel || attr->exclude_hv ||
                    attr->exclude_idle || attr->exclude_host || attr->exclude_guest;
    bool has_period = attr->sample_period && (attr->freq || attr->sample_period % 16 == 0);
    return excludes || !has_period ? EINVAL : 0;
}

// intel_pmu_setup_sw_lbr_filter takes a call stack only by itself, amd_brs_setup_filter takes only
// `any`, and an Arm PMU without BRBE refuses all.
static bool records_branches(const struct perf_event_attr *attr)
{
    __u64 kinds = attr->branch_sample_type & ~(__u64)PERF_SAMPLE_BRANCH_PLM_ALL;
    if (is("amd"))
        return kinds == PERF_SAMPLE_BRANCH_ANY;
    bool is_call_stack = kinds & PERF_SAMPLE_BRANCH_CALL_STACK;
    return !is("arm") && kinds && !(is_call_stack && kinds & (PERF_SAMPLE_BRANCH_CALL_STACK - 1));
}

// Adds the event to the group, and returns the driver's error or 0.
static int check(struct group *group, const struct perf_event_attr *attr, bool leads)
{
    if (attr->precise_ip && is("amd"))
        return check_ibs(attr);
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK && !records_branches(attr))
        return EOPNOTSUPP;
    // x86_pmu_hw_config and intel_pmu_hw_config.
    if (attr->precise_ip && !is("arm") && !attr->sample_period)
        return EINVAL;
    if (is_metric(attr) && (!group->led_by_slots || attr->sample_period))
        return EINVAL;
    // validate_group on x86, and validate_event on Arm.
    if (!leads && group->on_second_pmu != is_on_second_pmu(attr))
        return EINVAL;
    group->on_second_pmu = is_on_second_pmu(attr);
    if (is("sapphirerapids") && is_raw(attr, MEM_LOADS) &&
        attr->sample_type & PERF_SAMPLE_DATA_SRC && !group->has_loads_aux)
        return ENODATA;
    group->has_loads_aux |= is_raw(attr, MEM_LOADS_AUX);
    take_counter(group, attr);
    if (leads) {
        group->led_by_slots = is_raw(attr, SLOTS) && !attr->sample_period;
        // validate_event in arm_pmu.c.
        group->leader_unchecked =
            is("arm") && attr->disabled && !attr->enable_on_exec && group->general > 0;
    }
    return group->general - group->leader_unchecked > counters_of(group) ||
                   group->low > LOW_COUNTERS
               ? EINVAL
               : 0;
}

// inherit_event repeats the driver's checks, with the forking task's rights and a leader that is
// on.
static void report(const struct group *group, const struct perf_event_attr *attr)
{
    bool is_privileged = !is("arm") && attr->type == PERF_TYPE_RAW && attr->config & ANY_THREAD;
    if (attr->inherit && (is_privileged || group->general > counters_of(group)))
        fprintf(stderr, "pmu_driver: %#llx would fail a fork\n", attr->config);
    if (attr->sample_period && attr->use_clockid)
        fprintf(stderr, "pmu_driver: precision %d\n", (int)attr->precise_ip);
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        fprintf(stderr, "pmu_driver: branches %#llx\n", attr->branch_sample_type);
}

long syscall(long number, ...);

long syscall(long number, ...)
{
    long (*next)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);

    const struct perf_event_attr *attr = (const void *)words[0];
    if (number != SYS_perf_event_open)
        return next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    const char *setting = getenv("PMU_DRIVER");
    if (!setting || sscanf(setting, "%15s", vendor) != 1)
        abort();
    char *rest;
    counters = (int)strtol(setting + strlen(vendor), &rest, 10);
    second_counters = (int)strtol(rest, NULL, 10);

    int leader = (int)words[3];
    struct group group = leader < 0 ? (struct group){0} : groups[leader % MAX_DESCRIPTORS];
    struct perf_event_attr opened = {0};
    if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
        attr->type == PERF_TYPE_RAW || attr->type == ARM_PMU_TYPE || is_on_second_pmu(attr)) {
        int refusal = check(&group, attr, leader < 0);
        if (refusal) {
            errno = refusal;
            return -1;
        }
        report(&group, attr);
        opened = *attr;
        opened.size = sizeof(opened);
        opened.type = PERF_TYPE_SOFTWARE;
        opened.config = (int)words[1] < 0 ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK;
        opened.config1 = opened.config2 = opened.precise_ip = 0;
        // A clock has no branches, so a source that wants them can be opened but not read.
        opened.sample_type &= ~(__u64)PERF_SAMPLE_BRANCH_STACK;
        attr = &opened;
    }
    long fd = next(number, attr, words[1], words[2], words[3], words[4]);
    if (fd >= 0)
        groups[(leader < 0 ? fd : leader) % MAX_DESCRIPTORS] = group;
    return fd;
}
