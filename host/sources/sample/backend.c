#include "sources/sample/backend.h"

#include "base/capability.h"
#include "base/console.h"
#include "base/release.h"
#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/object.h"
#include "perf/open.h"
#include "runtime/processes.h"

#include <errno.h>
#include <stdio.h>

enum {
    MANY_DESCRIPTORS = 64,
    // A target is small beside a machine that has so many CPUs for each of its threads.
    CPUS_PER_THREAD = 8,
};

// Of a process or a thread, in ticks: see proc(5).
struct cpu_time {
    unsigned long long own;
    unsigned long long of_children;
};

static struct cpu_time parse_cpu_time(char *stat)
{
    unsigned long long ticks[4] = {0};
    char *rest = stat ? strrchr(stat, ')') : NULL;
    for (int field = 2; rest && field <= 17; field++) {
        const char *value = strsep(&rest, " ");
        if (field >= 14)
            ticks[field - 14] = strtoull(value, NULL, 10);
    }
    free(stat);
    return (struct cpu_time){ticks[0] + ticks[1], ticks[2] + ticks[3]};
}

// Whether the threads that are there now have used all but 1% of what their processes ever have.
static bool are_long_lived(const kp_tasks *threads)
{
    unsigned long long living = 0, all = 0;
    KP_VEC_EACH (task, threads) {
        living += parse_cpu_time(kp_sysfs_text("/proc/%d/task/%d/stat", task->pid, task->tid)).own;
        if (task->pid == task->tid) {
            struct cpu_time process = parse_cpu_time(kp_sysfs_text("/proc/%d/stat", task->pid));
            all += process.own + process.of_children;
        }
    }
    return living >= 100 && all - all / 100 <= living + threads->count;
}

static bool cpus_serve_better(const struct kp_target *target, const struct perf_event_attr *attr)
{
    // Other events come in bursts, so that a period on a whole CPU would often be made up of other
    // tasks' events.
    bool is_steady = kp_perf_is_clock(attr) || kp_perf_is_cycles(attr);
    if (target->held)
        return is_steady;
    kp_tasks threads = {0};
    kp_target_threads(target, &threads, &(struct kp_error){0});
    size_t cpus = (size_t)kp_cpuset_count(&target->cpus);
    bool is_small = threads.count * CPUS_PER_THREAD <= cpus;
    bool better = !is_steady || !kp_target_inherits(target)
                      ? !is_small && threads.count * cpus > MANY_DESCRIPTORS
                      : !is_small || !are_long_lived(&threads);
    KP_VEC_FREE(&threads);
    return better;
}

// Why the events must be on the target's threads; NULL if they need not be.
static const char *tie_to_threads(const struct kp_sample_request *request,
                                  const struct perf_event_attr *attr)
{
    if (request->counter_count > 0)
        return "what `read` counts on a whole CPU is not the target's alone";
    return attr->type == PERF_TYPE_BREAKPOINT ? "its address means nothing in other processes"
                                              : NULL;
}

// Whether a program can see all that its samples hold.
static bool is_plain(const struct perf_event_attr *attr)
{
    const uint64_t seen = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                          PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
                          PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    return !(attr->sample_type & ~seen) && !attr->precise_ip && attr->type != PERF_TYPE_BREAKPOINT;
}

static bool refuse(const struct kp_sample_request *request, const char *cause, struct kp_error *err)
{
    kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot sample \"%s\" with the BPF backend: %s",
            request->label, cause);
    return kp_error_advise(err, "leave out `backend`");
}

// Taking a stack can itself fire these, and perf would sample that as the target's doing.
static bool is_fired_by_walker(const char *tracepoint)
{
    static const char *const PREFIXES[] = {
        "exceptions:page_fault_kernel", "ipi:", "lock:", "msr:", "preemptirq:", "rcu:"};
    for (size_t i = 0; i < KP_COUNT(PREFIXES); i++) {
        if (strncmp(tracepoint, PREFIXES[i], strlen(PREFIXES[i])) == 0)
            return true;
    }
    return false;
}

// The raw tracepoint that fires with each sample of a tracepoint; NULL if there is none.
static const char *raw_tracepoint_of(const struct kp_sample_request *request,
                                     const struct kp_sample_group *group)
{
    const struct kp_event *event = group->events.items[0];
    if (!event->tracepoint || group->layout.freq || group->layout.sample_period != 1 ||
        is_fired_by_walker(event->tracepoint))
        return NULL;
    const char *name = strchr(event->tracepoint, ':') + 1;
    KP_AUTO_FREE char *format = kp_event_format(event, &(struct kp_error){0});
    // A kprobe or a uprobe may have the name of a tracepoint.
    if (!format || strstr(format, " __probe_"))
        return NULL;
    if (!strstr(format, " __syscall_nr;"))
        return name;
    return request->syscall < 0                 ? NULL
           : strstr(name, "sys_enter_") == name ? "sys_enter"
                                                : "sys_exit";
}

// Only the walker reads a runtime's frames.
static void warn_of_runtimes(const struct kp_target *target)
{
    if (kp_kernel_is_at_least("6.1") || !kp_bpf_is_baseline())
        return;
    uint32_t runtimes = target->expected_runtimes;
    KP_VEC_EACH (root, &target->roots) {
        KP_AUTO_FREE char *link = kp_format("/proc/%d/exe", root->pid);
        KP_AUTO_FREE char *program = realpath(link, NULL);
        runtimes |= program ? kp_runtimes_expect(program) : 0;
    }
    if (runtimes & kp_runtimes_known())
        kp_warn("the frames of Python, Lua and Java need Linux 6.1 or later, so stacks have native "
                "frames alone\n  a perf map or a jitdump still names compiled code");
}

bool kp_sample_choose(const struct kp_sample_request *request, const struct kp_sample_group *group,
                      struct kp_sample_choice *plan, struct kp_error *err)
{
    const struct perf_event_attr *attr = &group->layout;
    bool is_asked = request->backend == KP_SAMPLE_BPF;
    *plan = (struct kp_sample_choice){0};
    if (request->backend == KP_SAMPLE_PERF)
        return true;
    if (!kp_may_load_bpf())
        return !is_asked || kp_bpf_explain(err, EPERM, "load");
    bool is_tracepoint = attr->type == PERF_TYPE_TRACEPOINT;
    if (is_tracepoint && is_asked)
        return refuse(request, "a tracepoint's program would filter for all who watch it", err);

    plan->walks = request->stack == KP_STACK_DWARF;
    if (plan->walks)
        warn_of_runtimes(request->target);
    if (is_tracepoint) {
        plan->raw_tracepoint = plan->walks ? raw_tracepoint_of(request, group) : NULL;
        plan->walks = plan->raw_tracepoint;
        plan->syscall = request->syscall;
        return true;
    }
    plan->sends_samples = plan->walks && is_plain(attr);
    if (request->target->kind != KP_TARGET_TASKS)
        return true;
    const char *tie = tie_to_threads(request, attr);
    if (tie)
        return !is_asked || refuse(request, tie, err);
    plan->on_cpus = is_asked || cpus_serve_better(request->target, attr) ||
                    group->members.items[0].inheritance != KP_INHERIT_SAFE;
    // A thread may come to have two events, which only perf's record tells apart.
    plan->sends_samples &= plan->on_cpus;
    return true;
}
