#include "perf/open.h"

#include "base/capability.h"
#include "base/memory.h"
#include "base/release.h"
#include "base/sysfs.h"
#include "base/vec.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

int kp_perf_open(const struct perf_event_attr *attr, struct kp_perf_site site, int leader)
{
    return kp_perf_open_wide(attr, (const __u64[2]){0}, site, leader);
}

int kp_perf_open_wide(const struct perf_event_attr *attr, const __u64 later_configs[2],
                      struct kp_perf_site site, int leader)
{
    // A kernel takes a longer attr than its own, if the rest is zero.
    union {
        struct perf_event_attr attr;
        __u64 words[PERF_ATTR_SIZE_VER7 / sizeof(__u64) + 2];
    } sized = {*attr};
    memcpy(sized.words + KP_COUNT(sized.words) - 2, later_configs, 2 * sizeof(__u64));
    sized.attr.size = sizeof(sized);
    bool in_cgroup = site.cgroup_fd >= 0;
    return (int)syscall(SYS_perf_event_open, &sized, in_cgroup ? site.cgroup_fd : site.tid,
                        site.cpu, leader,
                        PERF_FLAG_FD_CLOEXEC | (in_cgroup ? PERF_FLAG_PID_CGROUP : 0));
}

int kp_perf_open_trial(struct perf_event_attr attr, struct kp_perf_site site, int leader)
{
    // Arm's driver counts a disabled leader only if an exec would enable it (validate_event). A
    // group that passed by that gap would never run, and would fail each fork that inherits it.
    attr.disabled = attr.enable_on_exec = leader < 0;
    if (leader >= 0)
        attr.pinned = attr.exclusive = false;
    return kp_perf_open(&attr, site, leader);
}

int kp_perf_count_counters(int most)
{
    // No CPU has a fixed counter for this event.
    struct perf_event_attr attr = {
        .type = PERF_TYPE_HARDWARE,
        .config = PERF_COUNT_HW_BRANCH_MISSES,
        .exclude_kernel = true,
        .exclude_hv = true,
    };
    KP_VEC(int) fds = {0};
    int fd = 0;
    while ((int)fds.count < most &&
           (fd = kp_perf_open_trial(attr, KP_PERF_OURSELVES, fds.count ? fds.items[0] : -1)) >= 0)
        KP_VEC_PUSH(&fds, fd);
    int count = fd >= 0 || errno == EINVAL ? (int)fds.count : 0;
    KP_VEC_EACH (opened, &fds)
        kp_fd_close(opened);
    KP_VEC_FREE(&fds);
    return count;
}

// Tries an event that counts nothing. Returns 0 or an errno.
static int try_dummy(bool kernel_mode, struct kp_perf_site site)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = !kernel_mode,
    };
    KP_AUTO_CLOSE int fd = kp_perf_open(&attr, site, -1);
    return fd < 0 ? errno : 0;
}

// Whether the kernel knows the settings of a software event. A lack of privilege is found later.
static bool is_known(struct perf_event_attr attr)
{
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = attr.config ? attr.config : PERF_COUNT_SW_DUMMY;
    attr.disabled = attr.exclude_kernel = true;
    KP_AUTO_CLOSE int fd = kp_perf_open(&attr, KP_PERF_OURSELVES, -1);
    return fd >= 0 || (errno != EINVAL && errno != ENOENT);
}

bool kp_perf_has_inherit_thread(void)
{
    return kp_kernel_is_at_least("5.13") ||
           is_known((struct perf_event_attr){.inherit = true, .inherit_thread = true});
}

static bool is_allowed(bool kernel_mode, struct kp_perf_site site)
{
    int errnum = try_dummy(kernel_mode, site);
    return errnum != EACCES && errnum != EPERM;
}

bool kp_perf_may_see_kernel(void)
{
    return is_allowed(true, KP_PERF_OURSELVES);
}

bool kp_perf_may_watch_cpus(void)
{
    return is_allowed(false, (struct kp_perf_site){-1, sched_getcpu(), -1});
}

bool kp_perf_is_kernel_only(const struct perf_event_attr *attr, const char *tracepoint)
{
    // A system call's tracepoints carry the caller's registers.
    if (attr->type == PERF_TYPE_TRACEPOINT)
        return !tracepoint || strncmp(tracepoint, "syscalls:", strlen("syscalls:")) != 0;
    return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                attr->config == PERF_COUNT_SW_CPU_MIGRATIONS ||
                                                attr->config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

bool kp_perf_is_clock(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_SOFTWARE &&
           (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static long long setting(const char *name)
{
    int64_t value = 0;
    kp_sysfs_number(&value, "/proc/sys/kernel/%s", name);
    return value;
}

static void explain_refusal(struct kp_error *err, const char *action,
                            const struct perf_event_attr *attr, struct kp_perf_site site)
{
    const char *needs = "this event needs more privilege";
    int level = -1;
    if (!is_allowed(false, KP_PERF_OURSELVES)) {
        needs = "this process may not use perf events at all";
        level = 2;
    } else if (site.tid == -1 && !kp_perf_may_watch_cpus()) {
        needs = "watching whole CPUs or cgroups needs privilege";
        level = 0;
    } else if (site.tid > 0 && !is_allowed(false, site)) {
        kp_fail(err, KP_ERROR_PERMISSION,
                "cannot %s: no permission to watch thread %d, which is another user's or "
                "protected",
                action, site.tid);
        kp_error_advise(err, "run as its owner, as root, or with CAP_PERFMON and CAP_SYS_PTRACE");
        return;
    } else if (!attr->exclude_kernel && !kp_perf_may_see_kernel()) {
        needs = "events in kernel mode need privilege";
        level = 1;
    }

    long long paranoid = setting("perf_event_paranoid");
    kp_fail(err, KP_ERROR_PERMISSION, "cannot %s: no permission: %s", action, needs);
    if (paranoid > level &&
        (paranoid < 3 ? !kp_has_capability(CAP_PERFMON) : !kp_has_capability(CAP_SYS_ADMIN)))
        kp_error_advise(err, "run as root%s, or lower kernel.perf_event_paranoid from %lld to %d",
                        // Debian's level 3 yields only to CAP_SYS_ADMIN.
                        paranoid < 3 ? " or with CAP_PERFMON" : "", paranoid, level);
    else
        kp_error_advise(err, "a container or security policy forbids it: grant CAP_PERFMON, and "
                             "allow perf_event_open in seccomp");
}

static bool has_hardware_counters(void)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_HARDWARE,
        .config = PERF_COUNT_HW_CPU_CYCLES,
        .disabled = true,
        .exclude_kernel = true,
    };
    KP_AUTO_CLOSE int fd = kp_perf_open(&attr, KP_PERF_OURSELVES, -1);
    return fd >= 0;
}

static void explain_unsupported(struct kp_error *err, int errnum, const char *action,
                                const struct perf_event_attr *attr)
{
    bool hardware = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
                    attr->type == PERF_TYPE_RAW;
    const char *cause = "its PMU does not take these settings";
    if (hardware && !has_hardware_counters())
        cause = "this machine has no hardware counters (a virtual machine?)";
    else if (errnum == ENOENT)
        cause = "this CPU or kernel does not have it";
    else if (attr->branch_sample_type & ~(PERF_SAMPLE_BRANCH_PLM_ALL | PERF_SAMPLE_BRANCH_ANY))
        cause = "its PMU records no branches, or not with that filter";
    else if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        cause = "its PMU records no branches";
    else if (errnum == EINVAL && attr->precise_ip && (attr->exclude_kernel || attr->exclude_user))
        cause = "its PMU is not that precise, or (AMD's IBS) only with every privilege level";
    else if (attr->precise_ip)
        cause = "its PMU is not that precise; try fewer p's";
    else if (attr->sample_period && attr->type >= PERF_TYPE_MAX)
        cause = "its PMU can only count, or does not take these settings";
    kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot %s: %s", action, cause);
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        kp_error_advise(err, "branches need cycles on a CPU with LBR or BRBE; with Arm SPE, "
                             "use `kperf-lua branches --spe`");
    else
        kp_error_advise(err, "\"%s\" works here; `kperf-lua list` shows what else does",
                        attr->sample_period ? "cpu-clock" : "task-clock");
}

// Fills `err` if `attr` has a setting that came after Linux 5.10, and that this kernel lacks.
static bool explain_old_kernel(struct kp_error *err, const char *action,
                               const struct perf_event_attr *attr)
{
    bool is_of_cgroups =
        attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CGROUP_SWITCHES;
    const struct {
        struct perf_event_attr part;
        const char *what;
        const char *version;
    } later[] = {
        {{.config = is_of_cgroups ? attr->config : 0}, "this event", "5.13"},
        {{.inherit = attr->inherit_thread, .inherit_thread = attr->inherit_thread},
         "telling later threads from later processes",
         "5.13"},
    };
    for (size_t i = 0; i < KP_COUNT(later); i++) {
        if (!is_known(later[i].part))
            return !kp_fail_old_kernel(err, later[i].version, "cannot %s: %s", action,
                                       later[i].what);
    }
    return false;
}

bool kp_perf_explain(struct kp_error *err, int errnum, const char *verb, const char *name,
                     const struct perf_event_attr *attr, struct kp_perf_site site)
{
    KP_AUTO_FREE char *action = name ? kp_format("%s \"%s\"", verb, name) : kp_strdup(verb);
    long long max_hz = setting("perf_event_max_sample_rate");
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);

    kp_fail_errno(err, errnum, "cannot %s", action);
    if (errnum == EACCES || errnum == EPERM) {
        explain_refusal(err, action, attr, site);
    } else if (errnum == EINVAL && attr->freq && attr->sample_freq > (uint64_t)max_hz) {
        kp_fail(err, KP_ERROR_USAGE, "cannot %s at %llu Hz: the kernel's limit is %lld", action,
                attr->sample_freq, max_hz);
        kp_error_advise(err, "ask for less, or raise kernel.perf_event_max_sample_rate");
    } else if (errnum == ENOENT && site.cgroup_fd >= 0 && try_dummy(false, site) == ENOENT) {
        kp_fail(err, KP_ERROR_UNSUPPORTED,
                "cannot %s: the cgroup is gone, or its hierarchy lacks perf_event", action);
        kp_error_advise(err, "mount the one that has it in /proc/cgroups; on a new v2 hierarchy, "
                             "enable any controller in cgroup.subtree_control");
    } else if (errnum == ENOENT || errnum == EOPNOTSUPP || errnum == EINVAL || errnum == ENODEV) {
        if (!explain_old_kernel(err, action, attr))
            explain_unsupported(err, errnum, action, attr);
    } else if (errnum == EMFILE) {
        kp_error_advise(err,
                        "it takes a descriptor for each thread on each CPU: raise `ulimit -n` "
                        "from %llu, or choose fewer CPUs with -C",
                        (unsigned long long)descriptors.rlim_cur);
    } else if (errnum == EBUSY || errnum == ENOSPC) {
        kp_fail(err, KP_ERROR_SYSTEM, "cannot %s: its hardware is all in use", action);
        kp_error_advise(err, "ask for fewer such events, or stop the other profiler");
    }
    err->errnum = errnum;
    return false;
}

bool kp_perf_is_cycles(const struct perf_event_attr *attr)
{
    // On a hybrid machine the upper half names the PMU.
    return attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_COUNT_HW_CPU_CYCLES;
}

bool kp_perf_is_switch(const struct perf_event_attr *attr, const char *tracepoint)
{
    if (tracepoint)
        return !attr->exclude_kernel && strcmp(tracepoint, "sched:sched_switch") == 0;
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CONTEXT_SWITCHES;
}
