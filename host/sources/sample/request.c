#include "sources/sample/request.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "perf/open.h"
#include "sources/sample/ring_sizes.h"
#include "unwind/unwind.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    DEFAULT_HZ = 999,
    // The kernel fires a clock no more often, yet would label each sample with the period asked.
    LEAST_CLOCK_PERIOD_NS = 10000,
};

// By how much of a period the clocks of two CPUs differ: neighbours, and the first and last at
// most.
#define DETUNING_STEP 0.002
#define DETUNING_SPAN 0.005

// Whether the kernel knows these settings. Any other objection will be raised again, and
// explained, when the event is opened in earnest.
static bool is_understood(struct perf_event_attr attr)
{
    attr.disabled = attr.exclude_kernel = true;
    KP_AUTO_CLOSE int fd = kp_perf_open(&attr, KP_PERF_OURSELVES, -1);
    return fd >= 0 ||
           (errno != EINVAL && errno != EOPNOTSUPP && errno != ENOENT && errno != ENODEV);
}

static bool is_feature(struct perf_event_attr attr)
{
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    return is_understood(attr);
}

bool kp_sample_has_cycles(void)
{
    return is_understood((struct perf_event_attr){
        .type = PERF_TYPE_HARDWARE,
        .config = PERF_COUNT_HW_CPU_CYCLES,
        .sample_period = 1 << 24,
    });
}

static bool set_rate(struct perf_event_attr *attr, const struct kp_sample_request *request,
                     struct kp_error *err)
{
    bool each_one = attr->type == PERF_TYPE_TRACEPOINT || attr->type == PERF_TYPE_BREAKPOINT;
    if (request->hz || request->period) {
        attr->freq = request->hz != 0;
        attr->sample_period = request->hz ? request->hz : request->period;
    } else if (!attr->sample_period) {
        attr->freq = !each_one;
        attr->sample_period = each_one ? 1 : DEFAULT_HZ;
    }
    // Asked to record its period, a software event ignores a fixed one and samples every time. A
    // clock does not, and its period may take in ticks that the kernel skipped.
    if (attr->freq || attr->sample_period == 1 || kp_perf_is_clock(attr))
        attr->sample_type |= PERF_SAMPLE_PERIOD;

    if (!kp_perf_is_clock(attr) || attr->freq || attr->sample_period >= LEAST_CLOCK_PERIOD_NS)
        return true;
    kp_fail(err, KP_ERROR_USAGE, "cannot sample \"%s\" every %llu ns: the kernel's limit is %d ns",
            request->event, attr->sample_period, LEAST_CLOCK_PERIOD_NS);
    return kp_error_advise(err, "a clock's period is in nanoseconds: give more, or give `hz`");
}

static void set_contents(struct perf_event_attr *attr, const struct kp_sample_request *request)
{
    attr->sample_id_all = true;
    attr->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                         PERF_SAMPLE_CPU | request->fields;
    if (attr->type == PERF_TYPE_TRACEPOINT)
        attr->sample_type |= PERF_SAMPLE_RAW;
    if (request->fields & PERF_SAMPLE_BRANCH_STACK)
        attr->branch_sample_type = request->branch_sample_type;
    if (request->counter_count > 0) {
        attr->sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_STREAM_ID;
        attr->read_format |= PERF_FORMAT_GROUP;
    }
    // Records of loss come only once there is room again, so the last ones never do.
    if (is_feature((struct perf_event_attr){.read_format = PERF_FORMAT_LOST}))
        attr->read_format |= PERF_FORMAT_LOST;

    if (request->stack != KP_STACK_NONE) {
        int64_t max_stack = PERF_MAX_STACK_DEPTH;
        kp_sysfs_number(&max_stack, "/proc/sys/kernel/perf_event_max_stack");
        attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
        attr->sample_max_stack = (uint16_t)KP_MIN(max_stack, KP_UNWIND_MAX_FRAMES / 2);
    }
    if (request->stack == KP_STACK_DWARF && kp_unwind_register_mask(KP_ARCH_HOST)) {
        attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
        attr->sample_regs_user = kp_unwind_register_mask(KP_ARCH_HOST);
        attr->sample_stack_user = KP_UNWIND_DUMP_BYTES;
    }
}

static bool set_levels(struct kp_sample_group *group, const struct kp_event *event,
                       struct perf_event_attr *attr, struct kp_error *err)
{
    if (kp_perf_may_see_kernel())
        return true;
    if (kp_perf_is_kernel_only(attr, event->tracepoint) ||
        (event->levels_given && !attr->exclude_kernel)) {
        attr->exclude_kernel = false;
        return kp_perf_explain(err, EACCES, "sample", event->name, attr, KP_PERF_OURSELVES);
    }
    group->user_only |= !attr->exclude_kernel;
    attr->exclude_kernel = attr->exclude_hv = attr->exclude_callchain_kernel = true;
    return true;
}

// Where a group is tried. Before Linux 6.2, AMD's IBS takes no event on a task.
static struct kp_perf_site trial_site(const struct kp_target *target,
                                      const struct kp_encoding *encoding)
{
    if (target->kind == KP_TARGET_TASKS)
        return KP_PERF_OURSELVES;
    const struct kp_cpuset *cpus = encoding->has_cpus ? &encoding->cpus : &target->cpus;
    return (struct kp_perf_site){-1, kp_cpuset_next(cpus, -1), -1};
}

// The event is tried just as it will be opened: IBS, which samples AMD's precise cycles, refuses
// one that leaves out any privilege level.
static void lower_precision(struct perf_event_attr *attr, struct kp_perf_site site)
{
    for (; attr->precise_ip > 0; attr->precise_ip--) {
        KP_AUTO_CLOSE int fd = kp_perf_open_trial(*attr, site, -1);
        if (fd >= 0)
            return;
    }
}

// Opening the group in earnest may not tell that it is too large: see kp_perf_open_trial.
static bool check_fit(const struct kp_fanout_event *members, size_t count, struct kp_perf_site site,
                      struct kp_error *err)
{
    KP_AUTO_CLOSE int leader = kp_perf_open_trial(members[0].attr, site, -1);
    KP_VEC(int) fds = {0};
    bool fits = true;
    for (size_t i = 1; fits && leader >= 0 && i < count; i++) {
        int fd = kp_perf_open_trial(members[i].attr, site, leader);
        if (fd >= 0) {
            KP_VEC_PUSH(&fds, fd);
        } else if (errno == EINVAL && is_understood(members[i].attr)) {
            kp_fail(err, KP_ERROR_UNSUPPORTED,
                    "cannot read \"%s\" at samples of \"%s\": the group is too large for the "
                    "hardware's counters, or mixes PMUs",
                    members[i].name, members[0].name);
            fits = kp_error_advise(err, "read fewer events, or count them with kperf.count");
        }
    }
    KP_VEC_EACH (fd, &fds)
        kp_fd_close(fd);
    KP_VEC_FREE(&fds);
    return fits;
}

// A hybrid machine has an encoding for each kind of CPU, and a group must keep to one kind.
static const struct kp_encoding *encoding_beside(const struct kp_event *event,
                                                 const struct kp_encoding *leader)
{
    for (size_t i = 0; i < event->encoding_count; i++) {
        if (strcmp(event->encodings[i].pmu, leader->pmu) == 0)
            return &event->encodings[i];
    }
    return event->encoding_count == 1 ? event->encodings : NULL;
}

static bool add_counters(struct kp_sample_group *group, const struct kp_encoding *leader,
                         struct kp_error *err)
{
    for (size_t i = 1; i < group->events.count; i++) {
        const struct kp_event *event = group->events.items[i];
        const struct kp_encoding *encoding = encoding_beside(event, leader);
        if (!encoding) {
            kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot read \"%s\" at samples of the PMU %s",
                    event->name, leader->pmu);
            return kp_error_advise(err, "name both events with one PMU, as in cpu_core/cycles/");
        }
        struct kp_fanout_event member = {.name = event->name,
                                         .attr = encoding->attr,
                                         .inheritance = kp_inheritance_of(encoding)};
        member.attr.sample_period = member.attr.freq = 0;
        if (!set_levels(group, event, &member.attr, err))
            return false;
        KP_VEC_PUSH(&group->members, member);
    }
    return true;
}

static bool add_leader(struct kp_sample_group *group, const struct kp_encoding *encoding,
                       const struct kp_sample_request *request, struct kp_error *err)
{
    const struct kp_event *event = group->events.items[0];
    struct kp_fanout_event leader = {event->name, encoding->attr, .is_leader = true,
                                     .cpus = encoding->has_cpus ? &encoding->cpus : NULL,
                                     .inheritance = kp_inheritance_of(encoding)};
    if (!set_rate(&leader.attr, request, err) || !set_levels(group, event, &leader.attr, err))
        return false;
    set_contents(&leader.attr, request);
    struct kp_perf_site site = trial_site(request->target, encoding);
    if (event->precise_max)
        lower_precision(&leader.attr, site);
    size_t first = group->members.count;
    KP_VEC_PUSH(&group->members, leader);
    if (!add_counters(group, encoding, err))
        return false;
    bool takes_counter = leader.attr.type != PERF_TYPE_SOFTWARE && !event->tracepoint;
    return group->events.count == 1 || !takes_counter ||
           check_fit(&group->members.items[first], group->events.count, site, err);
}

static bool add_event(struct kp_sample_group *group, const char *spec, struct kp_error *err)
{
    struct kp_event *event = kp_event_parse(spec, err);
    if (!event)
        return false;
    KP_VEC_PUSH(&group->events, event);
    if (!event->encodings[0].uncore)
        return true;
    kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot sample \"%s\": it counts a device, not a task",
            event->name);
    return kp_error_advise(err, "count it with kperf.count, on the whole machine");
}

bool kp_sample_group_resolve(struct kp_sample_group *group, const struct kp_sample_request *request,
                             struct kp_error *err)
{
    bool ok = add_event(group, request->event, err);
    for (size_t i = 0; ok && i < request->counter_count; i++)
        ok = add_event(group, request->counters[i].event, err);
    for (size_t i = 0; ok && i < group->events.items[0]->encoding_count; i++)
        ok = add_leader(group, &group->events.items[0]->encodings[i], request, err);
    if (!ok)
        return false;

    group->layout = group->members.items[0].attr;
    struct perf_event_attr inherited_reading = {
        .inherit = true,
        .sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID,
    };
    group->without_inheriting = request->counter_count > 0 && kp_target_inherits(request->target) &&
                                !is_feature(inherited_reading);
    return kp_sample_size_rings(&group->ring_sizes, &group->layout, &request->target->cpus,
                                request->ring_bytes, err);
}

// The CPU's highest clock rate or, where cpufreq does not tell, as in most virtual machines, the
// one that this thread gets. 0 if that cannot be counted.
static uint64_t cycles_per_second(int cpu)
{
    const uint64_t trial_ns = 300000;
    int64_t khz;
    if (kp_sysfs_number(&khz, "/sys/devices/system/cpu/cpu%d/cpufreq/cpuinfo_max_freq", cpu))
        return (uint64_t)khz * 1000;
    struct perf_event_attr attr = {.type = PERF_TYPE_HARDWARE,
                                   .config = PERF_COUNT_HW_CPU_CYCLES,
                                   .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING};
    KP_AUTO_CLOSE int fd = kp_perf_open(&attr, KP_PERF_OURSELVES, -1);
    struct {
        uint64_t cycles, running_ns;
    } first, last;
    if (read(fd, &first, sizeof(first)) != sizeof(first))
        return 0;
    for (uint64_t until_ns = kp_now_ns() + trial_ns; kp_now_ns() < until_ns;)
        continue;
    if (read(fd, &last, sizeof(last)) != sizeof(last) ||
        last.running_ns - first.running_ns < trial_ns / 2)
        return 0;
    return (last.cycles - first.cycles) * KP_NS_PER_S / (last.running_ns - first.running_ns);
}

void kp_sample_group_widen(struct kp_sample_group *group)
{
    KP_VEC_EACH (member, &group->members) {
        struct perf_event_attr *attr = &member->attr;
        // An idle CPU has no tick to end the throttling that its own samples would bring on.
        attr->exclude_idle |= kp_perf_is_clock(attr);
        // Each idle spell would throw the kernel's guess at the period that gives a rate.
        uint64_t cycles =
            attr->freq && kp_perf_is_cycles(attr)
                ? cycles_per_second(member->cpus ? kp_cpuset_next(member->cpus, -1) : 0)
                : 0;
        if (cycles > attr->sample_freq) {
            attr->sample_period = cycles / attr->sample_freq;
            // IBS takes only multiples of 16.
            if (attr->precise_ip)
                attr->sample_period = (attr->sample_period + 15) / 16 * 16;
            attr->freq = false;
        }
    }
    group->layout = group->members.items[0].attr;
}

// A tick holds up the task that it interrupts, and with it those on other CPUs that wait for that
// one. Clocks of one period would each look at the same moment of that disturbance for ever, and
// could find a server's worker running half as often as it does, or half as often again.
void kp_sample_group_detune(const struct kp_sample_group *group, int fd, size_t nth, size_t count)
{
    if (nth == 0 || !kp_perf_is_clock(&group->layout))
        return;
    double step = KP_MIN(DETUNING_STEP, DETUNING_SPAN / (double)count);
    // None gets shorter, or 999 Hz would come into step with the scheduler's own tick.
    double factor = 1 + step * (double)nth;
    uint64_t period_ns = (uint64_t)((double)kp_sample_tick_ns(&group->layout) * factor);
    // The kernel has turned a clock's frequency into a period: see perf_swevent_init_hrtimer.
    ioctl(fd, PERF_EVENT_IOC_PERIOD, &period_ns);
}

uint64_t kp_sample_tick_ns(const struct perf_event_attr *clock)
{
    return clock->freq ? KP_NS_PER_S / clock->sample_freq : clock->sample_period;
}

bool kp_sample_group_drop_stacks(struct kp_sample_group *group, bool follows,
                                 const struct kp_sample_request *request, struct kp_error *err)
{
    KP_VEC_EACH (member, &group->members) {
        struct perf_event_attr *attr = &member->attr;
        attr->sample_type &= ~(uint64_t)(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
        attr->sample_regs_user = attr->sample_stack_user = 0;
        if (follows && member->is_leader) {
            const uint64_t sp_and_pc = KP_ARCH_HOST == KP_ARCH_ARM64 ? 3ULL << 31 : 3ULL << 7;
            attr->sample_type |= PERF_SAMPLE_REGS_USER;
            attr->sample_regs_user = sp_and_pc;
            attr->exclude_callchain_user = true;
        } else if (!group->layout.precise_ip) {
            // The program of a precise event gets its kernel stack from the sample's call chain.
            attr->sample_type &= ~(uint64_t)PERF_SAMPLE_CALLCHAIN;
            attr->sample_max_stack = 0;
        }
    }
    group->layout = group->members.items[0].attr;
    return kp_sample_size_rings(&group->ring_sizes, &group->layout, &request->target->cpus,
                                request->ring_bytes, err);
}

void kp_sample_group_free(struct kp_sample_group *group)
{
    KP_VEC_EACH (event, &group->events)
        kp_event_free(*event);
    KP_VEC_FREE(&group->events);
    KP_VEC_FREE(&group->members);
}
