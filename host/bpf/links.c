#include "bpf/links.h"

#include "base/capability.h"
#include "base/map.h"
#include "base/proc.h"
#include "base/release.h"
#include "base/sysfs.h"
#include "bpf/object.h"
#include "bpf/uprobe_events.h"
#include "perf/events/event.h"
#include "perf/events/tracefs.h"
#include "perf/open.h"
#include "process/limits.h"
#include "unwind/unwind.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

// The format of the kprobe and uprobe PMUs.
enum {
    CONFIG_RETURN = 1,
    CONFIG_SEMAPHORE_SHIFT = 32,
};

enum {
    // The most events that one set of links opens on threads, and the descriptors that it leaves
    // free.
    MAX_INHERITED = 16384,
    SPARE_DESCRIPTORS = 256,
    MAX_LISTINGS = 12,
};

// The kernel's own ENOTSUPP, which escapes from it.
enum {
    NOT_SUPPORTED = 524
};

static const char *what_is_missing(const struct kp_attach_point *site)
{
    if (!kp_may_load_bpf())
        return "run as root, or with CAP_BPF and CAP_PERFMON";
    if (site->kind == KP_SITE_UPROBE && !kp_has_capability(CAP_SYS_ADMIN))
        return "run as root, or with CAP_SYS_ADMIN, which this kernel wants for uprobes";
    return "a container or security policy forbids it";
}

static bool explain(struct kp_error *err, int errnum, const struct kp_attach_point *site)
{
    kp_fail_errno(err, errnum, "cannot attach to \"%s\"", site->label);
    if (errnum == EPERM || errnum == EACCES)
        return kp_error_advise(err, "%s", what_is_missing(site));
    if (errnum == E2BIG)
        return kp_error_advise(err, "the kernel runs at most 64 programs at one point");
    if (site->kind == KP_SITE_RAW && errnum == ENOENT) {
        kp_fail(err, KP_ERROR_NOT_FOUND, "this kernel has no \"%s\"", site->label);
        kp_error_advise(err, "`kperf-lua list 'rawtp:*'` shows what it has");
    } else if (site->kind == KP_SITE_RAW && errnum == NOT_SUPPORTED &&
               KP_ARCH_HOST == KP_ARCH_ARM64 && !kp_kernel_is_at_least("6.4")) {
        kp_fail_old_kernel(err, "6.4", "on arm64, \"%s\"", site->label);
        kp_error_advise(err, "use kprobe:, kretprobe: or a tracepoint instead");
    } else if (errnum == NOT_SUPPORTED || errnum == EOPNOTSUPP || errnum == EINVAL ||
               errnum == EILSEQ || errnum == ENOENT) {
        kp_fail(err, KP_ERROR_UNSUPPORTED, "the kernel cannot probe \"%s\"", site->label);
        kp_error_advise(err, "probe a function that calls it, or a tracepoint nearby");
    }
    err->errnum = errnum;
    return false;
}

// Takes over `fd`, a perf event.
static bool add_event(struct kp_links *links, int fd, bool is_slow, int program_fd,
                      const struct kp_attach_point *site, struct kp_error *err)
{
    if (is_slow)
        KP_VEC_PUSH(&links->slow, fd);
    else
        KP_VEC_PUSH(&links->quick, fd);
    return (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) == 0 &&
            ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) == 0) ||
           explain(err, errno, site);
}

// Such a program runs on every CPU, whichever its event is on.
static bool add_trace_event(struct kp_links *links, struct perf_event_attr *attr, pid_t tid,
                            int program_fd, const struct kp_attach_point *site,
                            struct kp_error *err)
{
    attr->disabled = true;
    int fd = kp_perf_open(attr, (struct kp_perf_site){tid, tid < 0 ? sched_getcpu() : -1, -1}, -1);
    if (fd < 0)
        return errno == ESRCH || explain(err, errno, site);
    return add_event(links, fd, true, program_fd, site, err);
}

static bool attach_tracepoint(struct kp_links *links, int program_fd,
                              const struct kp_attach_point *site, struct kp_error *err)
{
    uint64_t id;
    if (!kp_tracepoint_id(site->name, &id, err))
        return false;
    struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT, .config = id};
    return add_trace_event(links, &attr, -1, program_fd, site, err);
}

static bool describe_probe(struct perf_event_attr *attr, const char *pmu, const char *place,
                           const struct kp_attach_point *site, struct kp_error *err)
{
    int64_t type = 0;
    bool has_pmu = kp_sysfs_number(&type, "/sys/bus/event_source/devices/%s/type", pmu);
    if (!has_pmu && errno != ENOENT)
        return kp_fail_errno(err, errno, "cannot attach to \"%s\"", site->label);
    if (!has_pmu)
        return kp_fail(err, KP_ERROR_UNSUPPORTED,
                       "cannot attach to \"%s\": this kernel was built without %ss", site->label,
                       pmu);
    *attr = (struct perf_event_attr){
        .type = (uint32_t)type,
        .config = site->semaphore_offset << CONFIG_SEMAPHORE_SHIFT |
                  (site->on_return ? CONFIG_RETURN : 0),
        .config1 = (uintptr_t)place,
        .config2 = site->offset,
    };
    return true;
}

static bool goes_per_process(const struct kp_target *target)
{
    if (target->kind != KP_TARGET_TASKS || target->children)
        return false;
    KP_VEC_EACH (root, &target->roots) {
        // Each event would run the program for all threads of its process.
        KP_VEC_EACH (other, &target->roots) {
            if (other != root && other->pid == root->pid)
                return false;
        }
        // And an event cannot be opened on a first thread that has exited.
        if (!root->tid && kp_proc_live_thread(root->pid) != root->pid)
            return false;
    }
    return true;
}

// The kernel sets a uprobe in the processes of the tasks that its events were made for, even while
// those are disabled (__uprobe_perf_filter). But at a context switch it lets related tasks swap
// their events, after which the exit of one takes the uprobe from the other. PERF_SAMPLE_READ
// forbids the swap, and can be inherited from Linux 6.12 on.
static struct perf_event_attr inherited_attr(uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){
        .type = type,
        .config = config,
        .disabled = true,
        .inherit = true,
        .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID,
    };
}

static bool can_inherit(const struct kp_target *target)
{
    // The children that single threads have had cannot be listed.
    if (target->kind != KP_TARGET_TASKS || !target->children || kp_target_is_threads(target))
        return false;
    KP_AUTO_CLOSE int trial = kp_perf_open_trial(
        inherited_attr(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY), KP_PERF_OURSELVES, -1);
    return trial >= 0;
}

static int open_on_thread(const struct perf_event_attr *attr, pid_t tid)
{
    return kp_perf_open(attr, (struct kp_perf_site){tid, -1, -1}, -1);
}

// Opens an event on each thread of the target, listing them until none is new, since a new one may
// come from one that was not reached yet. `holder` gets one more, which is not inherited.
static bool cover_threads(struct kp_links *links, uint64_t id, const struct kp_target *target,
                          int *holder)
{
    const struct perf_event_attr attr = inherited_attr(PERF_TYPE_TRACEPOINT, id);
    const struct perf_event_attr own = {.type = attr.type, .config = id, .disabled = true};
    struct kp_error ignored;
    struct kp_map covered = {0};
    bool ok = true;
    size_t known = SIZE_MAX;
    for (int round = 0; ok && known != covered.count && round < MAX_LISTINGS; round++) {
        known = covered.count;
        kp_tasks threads = {0};
        ok = kp_target_threads(target, &threads, &ignored) &&
             (round > 0 ||
              (links->inherited.count + threads.count <= MAX_INHERITED &&
               kp_limits_need_descriptors(threads.count + SPARE_DESCRIPTORS, "attach", &ignored)));
        KP_VEC_EACH (thread, &threads) {
            if (!ok || kp_map_put(&covered, (uint64_t)thread->tid)->number++ > 0)
                continue;
            if (*holder < 0)
                *holder = open_on_thread(&own, thread->tid);
            int fd = *holder < 0 ? -1 : open_on_thread(&attr, thread->tid);
            if (fd >= 0)
                KP_VEC_PUSH(&links->inherited, fd);
            ok = fd >= 0 || errno == ESRCH;
        }
        KP_VEC_FREE(&threads);
    }
    kp_map_free(&covered);
    return ok && *holder >= 0;
}

bool kp_links_inherit(struct kp_links *links, int program_fd, const struct kp_attach_point *site,
                      const struct kp_target *target)
{
    if (!can_inherit(target))
        return false;
    uint64_t id;
    KP_AUTO_CLOSE int definition =
        kp_uprobe_define(&(struct kp_uprobe_place){site->file_fd, site->offset,
                                                   site->semaphore_offset, site->on_return},
                         &id);
    if (definition < 0)
        return false;
    // The program belongs to the tracepoint, and so runs for all of its events.
    int holder = -1;
    bool ok = cover_threads(links, id, target, &holder) &&
              ioctl(holder, PERF_EVENT_IOC_SET_BPF, program_fd) == 0;
    if (holder >= 0) {
        KP_VEC_PUSH(&links->slow, holder);
        KP_VEC_PUSH(&links->tracepoints, id);
    }
    return ok;
}

bool kp_links_spread(struct kp_links *links, struct kp_error *err)
{
    KP_VEC_EACH (id, &links->tracepoints) {
        struct perf_event_attr attr = {
            .type = PERF_TYPE_TRACEPOINT, .config = *id, .disabled = true};
        int fd = kp_perf_open(&attr, (struct kp_perf_site){-1, sched_getcpu(), -1}, -1);
        if (fd < 0)
            return kp_fail_errno(err, errno, "cannot set a uprobe in all processes");
        KP_VEC_PUSH(&links->inherited, fd);
    }
    return true;
}

static bool attach_uprobe(struct kp_links *links, int program_fd,
                          const struct kp_attach_point *site, const struct kp_target *target,
                          struct kp_error *err)
{
    KP_AUTO_FREE char *path = kp_format("/proc/self/fd/%d", site->file_fd);
    struct perf_event_attr attr;
    if (!describe_probe(&attr, "uprobe", path, site, err))
        return false;
    if (!site->tid && kp_links_inherit(links, program_fd, site, target))
        return true;
    if (site->tid || !goes_per_process(target))
        return add_trace_event(links, &attr, site->tid ? site->tid : -1, program_fd, site, err);
    bool ok = true;
    KP_VEC_EACH (root, &target->roots) {
        ok = ok && add_trace_event(links, &attr, root->tid ? root->tid : root->pid, program_fd,
                                   site, err);
        if (!root->tid)
            KP_VEC_PUSH(&links->processes, root->pid);
    }
    return ok;
}

static bool attach_encoding(struct kp_links *links, int program_fd,
                            const struct kp_attach_point *site, const struct kp_encoding *encoding,
                            const struct kp_target *target, struct kp_error *err)
{
    struct perf_event_attr attr = encoding->attr;
    attr.disabled = true;
    attr.freq = site->hz > 0;
    attr.sample_period = site->hz > 0 ? site->hz : site->period;
    KP_CPUSET_EACH (cpu, &target->cpus) {
        if (encoding->has_cpus && !kp_cpuset_has(&encoding->cpus, cpu))
            continue;
        struct kp_perf_site place = {-1, cpu, -1};
        int fd = kp_perf_open(&attr, place, -1);
        if (fd < 0)
            return kp_perf_explain(err, errno, "attach to", site->label, &attr, place);
        if (!add_event(links, fd, false, program_fd, site, err))
            return false;
    }
    return true;
}

static bool attach_event(struct kp_links *links, int program_fd, const struct kp_attach_point *site,
                         const struct kp_target *target, struct kp_error *err)
{
    struct kp_event *event = kp_event_parse(site->name, err);
    bool ok = event;
    for (size_t i = 0; ok && i < event->encoding_count; i++)
        ok = attach_encoding(links, program_fd, site, &event->encodings[i], target, err);
    kp_event_free(event);
    return ok;
}

bool kp_links_attach(struct kp_links *links, int program_fd, const struct kp_attach_point *site,
                     const struct kp_target *target, struct kp_error *err)
{
    struct perf_event_attr attr;
    links->processes.count = 0;
    switch (site->kind) {
    case KP_SITE_TRACEPOINT:
        return attach_tracepoint(links, program_fd, site, err);
    case KP_SITE_KPROBE:
        return describe_probe(&attr, "kprobe", site->name, site, err) &&
               add_trace_event(links, &attr, -1, program_fd, site, err);
    case KP_SITE_UPROBE:
        return attach_uprobe(links, program_fd, site, target, err);
    case KP_SITE_EVENT:
        return attach_event(links, program_fd, site, target, err);
    case KP_SITE_RAW:
        break;
    }
    int fd = bpf_raw_tracepoint_open(site->name, program_fd);
    if (fd < 0)
        return explain(err, errno, site);
    KP_VEC_PUSH(&links->quick, fd);
    return true;
}

static void set_architecture(struct bpf_object *object, const void *context)
{
    (void)context;
    int is_arm64 = KP_ARCH_HOST == KP_ARCH_ARM64;
    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.settings"), &is_arm64,
                               sizeof(is_arm64));
}

static int keep(struct kp_links *links, int fd)
{
    KP_VEC_PUSH(&links->quick, fcntl(fd, F_DUPFD_CLOEXEC, 0));
    return links->quick.items[links->quick.count - 1];
}

bool kp_links_follow_tail_calls(struct kp_links *links, int program_fd, int *on_entry,
                                int *on_return, struct kp_error *err)
{
    KP_CLEANUP(kp_bpf_close) struct kp_bpf bpf = {0};
    if (!kp_bpf_load(&bpf, "tail_calls", set_architecture, NULL, err))
        return false;
    // The kernel empties an array of programs when its last descriptor is closed.
    int array = keep(links, kp_bpf_map(&bpf, "probe"));
    *on_entry = keep(links, kp_bpf_program(&bpf, "on_entry"));
    *on_return = keep(links, kp_bpf_program(&bpf, "on_return"));
    return (array >= 0 && *on_entry >= 0 && *on_return >= 0 &&
            bpf_map_update_elem(array, &(__u32){0}, &program_fd, BPF_ANY) == 0) ||
           kp_bpf_explain(err, errno, "attach");
}

static int compare_fds(const void *left, const void *right)
{
    return KP_COMPARE(*(const int *)left, *(const int *)right);
}

typedef KP_VEC(int) descriptors;

// Closes the events once the other end of `go` is closed. `kept` are sorted: those, `go` and
// `tracefs`.
static _Noreturn void outlast(const struct kp_links *links, const descriptors *kept, int go,
                              int tracefs)
{
    unsigned next = 0;
    KP_VEC_EACH (fd, kept) {
        if ((unsigned)*fd > next)
            close_range(next, (unsigned)*fd - 1, 0);
        next = (unsigned)*fd + 1;
    }
    close_range(next, ~0U, 0);
    char byte;
    bool failed = read(go, &byte, 1) != 0;
    // The last event of a uprobe is closed under a lock that a task needs to inherit any.
    KP_VEC_EACH (fd, &links->inherited)
        close(*fd);
    KP_VEC_EACH (fd, &links->slow)
        close(*fd);
    if (tracefs >= 0)
        kp_uprobe_sweep(tracefs);
    _exit(failed);
}

// Whoever closes a descriptor last does the waiting, so an orphan is made to be the last.
static void close_slow(struct kp_links *links)
{
    descriptors kept = {0};
    KP_VEC_EACH (fd, &links->inherited)
        KP_VEC_PUSH(&kept, *fd);
    KP_VEC_EACH (fd, &links->slow)
        KP_VEC_PUSH(&kept, *fd);
    int tracefs = links->tracepoints.count > 0 ? kp_tracefs_open() : -1;
    if (tracefs >= 0)
        KP_VEC_PUSH(&kept, tracefs);
    int go[2] = {-1, -1};
    if (pipe2(go, O_CLOEXEC) == 0) {
        KP_VEC_PUSH(&kept, go[0]);
        KP_VEC_SORT(&kept, compare_fds);
        pid_t child = vfork(); // NOLINT(*vfork): it only forks and exits
        if (child == 0) {
            if (_Fork() == 0) // NOLINT(*Vfork)
                outlast(links, &kept, go[0], tracefs);
            _exit(0);
        }
        if (child > 0)
            waitpid(child, NULL, 0);
    }
    KP_VEC_EACH (fd, &kept)
        kp_fd_close(fd);
    kp_fd_close(&go[1]);
    KP_VEC_FREE(&kept);
}

void kp_links_close(struct kp_links *links)
{
    // Taking the oldest of several programs off a tracepoint waits for a grace period of RCU
    // (tracepoint_remove_func).
    while (links->quick.count > 0)
        kp_fd_close(&links->quick.items[--links->quick.count]);
    if (links->slow.count > 0)
        close_slow(links);
    KP_VEC_FREE(&links->quick);
    KP_VEC_FREE(&links->slow);
    KP_VEC_FREE(&links->inherited);
    KP_VEC_FREE(&links->tracepoints);
    KP_VEC_FREE(&links->processes);
}
