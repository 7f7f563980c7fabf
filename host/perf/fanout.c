#include "perf/fanout.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/sysfs.h"
#include "perf/open.h"
#include "perf/parse.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    // A thread that starts while we attach may have been started by one that we had not reached,
    // so we look again until none is new. A program that never stops starting them would keep us
    // for ever, but by this round its new threads come from ones that have the events to pass on.
    MAX_ROUNDS = 12,
    MEM_LOADS_AUX = 0x8203,
};

#define SETTLING_NS (100 * KP_NS_PER_MS)

struct opening {
    struct kp_fanout *fanout;
    const struct kp_fanout_plan *plan;
    const struct kp_fanout_output *output;
    struct kp_error *err;
};

static bool inherits(const struct kp_fanout_plan *plan)
{
    return plan->target && plan->target->kind == KP_TARGET_TASKS && !plan->without_inheriting &&
           (plan->whole_processes || kp_target_inherits(plan->target));
}

// The event that is least fit to be inherited, or NULL if nothing is in danger.
static const struct kp_fanout_event *find_privileged(const struct kp_fanout_plan *plan)
{
    const struct kp_fanout_event *found = NULL;
    for (size_t i = 0; inherits(plan) && i < plan->event_count; i++) {
        if (plan->events[i].inheritance > (found ? found->inheritance : KP_INHERIT_SAFE))
            found = &plan->events[i];
    }
    return found;
}

bool kp_fanout_widens(const struct kp_fanout_plan *plan)
{
    // What a group's members count on a whole CPU is not the target's alone.
    for (size_t i = 0; i < plan->event_count; i++) {
        if (!plan->events[i].is_leader)
            return false;
    }
    return find_privileged(plan) && kp_perf_may_watch_cpus();
}

static bool wants_only_threads(const struct kp_fanout_plan *plan)
{
    return inherits(plan) && !plan->target->children;
}

static bool waits_for_exec(const struct kp_fanout_plan *plan)
{
    return plan->target && plan->target->held && !plan->before_exec;
}

static struct perf_event_attr complete_attr(const struct kp_fanout_plan *plan,
                                            const struct kp_fanout_event *event)
{
    struct perf_event_attr attr = event->attr;
    attr.use_clockid = true;
    attr.clockid = KP_RING_CLOCK;
    attr.inherit = inherits(plan);
    attr.inherit_thread = wants_only_threads(plan) && kp_perf_has_inherit_thread();
    // Enabling later could miss a thread that is being born. A group must be whole first, though.
    bool is_lone = plan->event_count == 1 || plan->events[1].is_leader;
    attr.disabled = event->is_leader && !(is_lone && plan->enabled && !waits_for_exec(plan));
    attr.enable_on_exec = event->is_leader && plan->enabled && waits_for_exec(plan);
    return attr;
}

// Since Sapphire Rapids, Intel's big cores give a load's data source only in a group that the
// event mem-loads-aux leads, and intel_pmu_hw_config says so with ENODATA. That leader is left on,
// so the event behind it is switched as if it stood alone.
static int open_behind_auxiliary(struct kp_fanout *fanout, struct perf_event_attr *attr,
                                 const struct kp_fanout_event *event, struct kp_perf_site site)
{
    struct perf_event_attr auxiliary = *attr;
    auxiliary.config = MEM_LOADS_AUX;
    auxiliary.config1 = auxiliary.sample_period = auxiliary.sample_type = 0;
    auxiliary.freq = auxiliary.precise_ip = auxiliary.disabled = auxiliary.enable_on_exec = 0;
    int leader = kp_perf_open(&auxiliary, site, -1);
    if (leader < 0)
        return -1;
    KP_VEC_PUSH(&fanout->members, leader);
    return kp_perf_open_wide(attr, event->later_configs, site, leader);
}

// Opens the group in one place. False for an error; a thread that has gone is none.
static bool open_group(const struct opening *opening, struct kp_perf_site site)
{
    const struct kp_fanout_plan *plan = opening->plan;
    int leader = -1;
    for (size_t i = 0; i < plan->event_count; i++) {
        const struct kp_fanout_event *event = &plan->events[i];
        if (event->is_leader ? event->cpus && !kp_cpuset_has(event->cpus, site.cpu) : leader < 0) {
            leader = -1;
            continue;
        }
        struct perf_event_attr attr = complete_attr(plan, event);
        int fd =
            kp_perf_open_wide(&attr, event->later_configs, site, event->is_leader ? -1 : leader);
        if (fd < 0 && errno == ENODATA && plan->event_count == 1 &&
            (attr.sample_type & PERF_SAMPLE_DATA_SRC))
            fd = open_behind_auxiliary(opening->fanout, &attr, event, site);
        // An exclusive PMU refuses a thread that has inherited the event meanwhile.
        if (fd < 0 && errno == EBUSY && opening->fanout->may_overlap)
            return true;
        if (fd < 0)
            return errno == ESRCH || kp_perf_explain(opening->err, errno,
                                                     event->name ? "sample" : "follow the target",
                                                     event->name, &attr, site);
        if (!event->is_leader) {
            KP_VEC_PUSH(&opening->fanout->members, fd);
            continue;
        }
        leader = fd;
        KP_VEC_PUSH(&opening->fanout->leaders, fd);
        KP_VEC_PUSH(&opening->fanout->leader_cpus, site.cpu);
        if (!opening->output->connect(opening->output->context, fd, site.cpu, opening->err))
            return false;
    }
    return true;
}

static bool open_on_cpus(const struct opening *opening, pid_t tid, int cgroup_fd)
{
    KP_CPUSET_EACH (cpu, opening->output->cpus) {
        if (!open_group(opening, (struct kp_perf_site){tid, cpu, cgroup_fd}))
            return false;
    }
    return true;
}

// Finding a target's processes means reading all of /proc, so `pids` is kept from round to round.
// After the first, the threads that could fork a new one pass their events on to it.
static bool list_threads(const struct kp_fanout_plan *plan, int round, kp_pids *pids,
                         kp_tasks *threads, struct kp_error *err)
{
    if (!plan->whole_processes && kp_target_is_threads(plan->target))
        return kp_target_threads(plan->target, threads, err);
    if (round <= 1) {
        pids->count = 0;
        if (!kp_target_processes(plan->target, pids, err))
            return false;
    }
    return kp_threads_of(pids, threads, err);
}

static bool open_on_threads(const struct opening *opening)
{
    const struct kp_fanout_plan *plan = opening->plan;
    bool may_change = inherits(plan) && !plan->target->held;
    struct kp_map seen = {0};
    kp_pids pids = {0};
    bool ok = true;
    bool any_new = true;
    for (int round = 0; ok && any_new && round < (may_change ? MAX_ROUNDS : 1); round++) {
        kp_tasks threads = {0};
        ok = list_threads(plan, round, &pids, &threads, opening->err);
        any_new = false;
        // The newest are the likeliest to be gone soon.
        for (size_t i = threads.count; ok && i-- > 0;) {
            pid_t tid = threads.items[i].tid;
            if (kp_map_put(&seen, (uint64_t)tid)->number++ == 0) {
                any_new = true;
                opening->fanout->may_overlap |= round > 0;
                ok = open_on_cpus(opening, tid, -1);
            }
        }
        KP_VEC_FREE(&threads);
    }
    KP_VEC_FREE(&pids);
    kp_map_free(&seen);
    return ok;
}

static bool open_everywhere(const struct opening *opening)
{
    const struct kp_target *target = opening->plan->target;
    if (!target || target->kind == KP_TARGET_MACHINE)
        return open_on_cpus(opening, -1, -1);
    if (target->kind == KP_TARGET_TASKS)
        return open_on_threads(opening);
    KP_VEC_EACH (cgroup, &target->cgroups) {
        if (!kp_target_covers_twice(target, cgroup) && !open_on_cpus(opening, -1, cgroup->fd))
            return false;
    }
    return true;
}

bool kp_fanout_open_to(struct kp_fanout *fanout, const struct kp_fanout_plan *plan,
                       const struct kp_fanout_output *output, struct kp_error *err)
{
    struct kp_fanout_plan widened = *plan;
    widened.target = NULL;
    fanout->is_widened = kp_fanout_widens(plan);
    if (fanout->is_widened)
        plan = &widened;
    fanout->is_widened |= wants_only_threads(plan) && !kp_perf_has_inherit_thread();
    const struct kp_fanout_event *privileged = find_privileged(plan);
    if (privileged && privileged->inheritance == KP_INHERIT_NEVER) {
        kp_inheritance_refuse(err, "sample", privileged->name);
        return kp_error_advise(err, "sample it as root and without `read`; or name a cgroup (-G), "
                                    "CPUs (-C) or single threads (-t)");
    }
    fanout->is_on_tasks = plan->target && plan->target->kind == KP_TARGET_TASKS;
    fanout->read_format = plan->events[0].attr.read_format;
    if (!open_everywhere(&(struct opening){fanout, plan, output, err})) {
        kp_fanout_close(fanout);
        return false;
    }
    if (plan->enabled && !waits_for_exec(plan))
        kp_fanout_enable(fanout, true);
    return true;
}

static bool connect_to_ring(void *rings, int fd, int cpu, struct kp_error *err)
{
    return kp_rings_connect(rings, fd, cpu, err);
}

bool kp_fanout_open(struct kp_fanout *fanout, const struct kp_fanout_plan *plan,
                    const struct kp_rings *rings, struct kp_error *err)
{
    struct kp_cpuset cpus = {0};
    KP_VEC_EACH (cpu, &rings->cpus)
        kp_cpuset_add(&cpus, *cpu);
    struct kp_fanout_output output = {&cpus, connect_to_ring, (void *)rings};
    return kp_fanout_open_to(fanout, plan, &output, err);
}

void kp_fanout_close(struct kp_fanout *fanout)
{
    KP_VEC_EACH (fd, &fanout->members)
        kp_fd_close(fd);
    KP_VEC_EACH (fd, &fanout->leaders)
        kp_fd_close(fd);
    KP_VEC_FREE(&fanout->members);
    KP_VEC_FREE(&fanout->leaders);
    KP_VEC_FREE(&fanout->leader_cpus);
    *fanout = (struct kp_fanout){0};
}

static void switch_on_cpus(const struct kp_fanout *fanout, const struct kp_cpuset *cpus, bool on)
{
    for (size_t i = 0; i < fanout->leaders.count; i++) {
        if (kp_cpuset_has(cpus, fanout->leader_cpus.items[i]))
            ioctl(fanout->leaders.items[i], on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    }
}

void kp_fanout_enable(struct kp_fanout *fanout, bool on)
{
    fanout->enabled = on;
    fanout->switched_ns = kp_now_ns();
    KP_VEC_EACH (cpu, &fanout->leader_cpus)
        kp_cpuset_add(&fanout->unsettled, *cpu);
    switch_on_cpus(fanout, &fanout->unsettled, on);
}

void kp_fanout_restart(struct kp_fanout *fanout, int cpu)
{
    struct kp_cpuset one = {0};
    kp_cpuset_add(&one, cpu);
    switch_on_cpus(fanout, &one, false);
    switch_on_cpus(fanout, &one, true);
    if (fanout->is_on_tasks) {
        fanout->switched_ns = kp_now_ns();
        kp_cpuset_add(&fanout->unsettled, cpu);
    }
}

void kp_fanout_settle(struct kp_fanout *fanout)
{
    if (!fanout->switched_ns)
        return;
    bool is_last = kp_now_ns() - fanout->switched_ns > SETTLING_NS;
    switch_on_cpus(fanout, &fanout->unsettled, fanout->enabled);
    if (is_last) {
        fanout->switched_ns = 0;
        fanout->unsettled = (struct kp_cpuset){0};
    }
}

struct kp_fanout_totals kp_fanout_read(const struct kp_fanout *fanout)
{
    struct kp_fanout_totals totals = {0};
    KP_VEC_EACH (fd, &fanout->leaders) {
        uint64_t words[2048]; // the kernel's limit on a group's size
        ssize_t size = read(*fd, words, sizeof(words));
        struct kp_values values;
        if (size > 0 &&
            kp_parse_values(fanout->read_format, (struct kp_bytes){words, (size_t)size}, &values) &&
            values.count > 0) {
            totals.count += values.first[0];
            totals.lost += values.lost;
        }
    }
    return totals;
}

uint64_t kp_fanout_lost(const struct kp_fanout *fanout)
{
    return fanout->read_format & PERF_FORMAT_LOST ? kp_fanout_read(fanout).lost : 0;
}
