#include "sources/count/plan.h"

#include "base/release.h"
#include "base/sysfs.h"
#include "perf/events/topology.h"

#include <errno.h>

struct kp_count_plan *kp_count_plan_new(struct kp_target *target)
{
    struct kp_count_plan *plan = KP_NEW(struct kp_count_plan);
    plan->target = kp_target_retain(target);
    plan->cpus = target->cpus;
    return plan;
}

void kp_count_plan_end_trials(struct kp_count_plan *plan)
{
    KP_VEC_EACH (fd, &plan->trials)
        kp_fd_close(fd);
    KP_VEC_FREE(&plan->trials);
}

void kp_count_plan_free(struct kp_count_plan *plan)
{
    kp_count_plan_end_trials(plan);
    KP_VEC_EACH (counted, &plan->counted) {
        free(counted->column);
        free(counted->refusal);
        kp_event_free(counted->event);
    }
    KP_VEC_FREE(&plan->counted);
    KP_VEC_FREE(&plan->slots);
    kp_target_release(plan->target);
    free(plan);
}

// As in "r1a0", with or without terms and modifiers.
static bool is_raw_code(const char *spec)
{
    size_t digits = spec[0] == 'r' ? strspn(spec + 1, "0123456789abcdef") : 0;
    return digits > 0 && strchr("/:", spec[1 + digits]);
}

bool kp_count_plan_add(struct kp_count_plan *plan, const char *column, const char *spec,
                       enum kp_grouping grouping, struct kp_error *err)
{
    struct kp_counted counted = {.event = kp_event_parse(spec, err), .grouping = grouping};
    if (!counted.event && err->code != KP_ERROR_UNSUPPORTED && err->code != KP_ERROR_PERMISSION)
        return false;
    if (!counted.event) {
        counted.refusal = kp_memdup(err, sizeof(*err));
        counted.event = KP_NEW(struct kp_event);
        counted.event->name = kp_strdup(spec);
    }
    // A vendor's name comes here as its code, which would mean nothing in a message.
    if (is_raw_code(spec)) {
        free(counted.event->name);
        counted.event->name = kp_strdup(column);
    }
    counted.column = kp_strdup(column);
    KP_VEC_PUSH(&plan->counted, counted);
    return true;
}

// The encoding that says where a slot's group runs: that of its first member that is particular.
static const struct kp_encoding *group_home(const struct kp_count_plan *plan, size_t slot)
{
    const struct kp_count_slot *slots = plan->slots.items;
    size_t leader = slots[slot].leader;
    for (size_t i = leader; i < plan->slots.count && slots[i].leader == leader; i++) {
        if (slots[i].encoding->has_cpus)
            return slots[i].encoding;
    }
    return slots[leader].encoding;
}

bool kp_count_slot_runs_on(const struct kp_count_plan *plan, size_t slot, int cpu)
{
    const struct kp_encoding *home = group_home(plan, slot);
    return cpu < 0 || !home->has_cpus || kp_cpuset_has(&home->cpus, cpu);
}

bool kp_count_slot_is_uncore(const struct kp_count_plan *plan, size_t slot)
{
    return group_home(plan, slot)->uncore;
}

const struct kp_event *kp_count_plan_privileged(const struct kp_count_plan *plan,
                                                enum kp_inheritance least)
{
    KP_VEC_EACH (slot, &plan->slots) {
        if (kp_target_inherits(plan->target) && kp_inheritance_of(slot->encoding) >= least)
            return plan->counted.items[slot->counted].event;
    }
    return NULL;
}

static struct kp_perf_site trial_site(const struct kp_count_plan *plan,
                                      const struct kp_encoding *encoding)
{
    bool is_widened =
        kp_target_inherits(plan->target) && kp_inheritance_of(encoding) == KP_INHERIT_NEVER;
    if (!encoding->uncore && !is_widened && plan->target->kind == KP_TARGET_TASKS)
        return KP_PERF_OURSELVES;
    const struct kp_cpuset *cpus = encoding->has_cpus ? &encoding->cpus : &plan->cpus;
    return (struct kp_perf_site){-1, kp_cpuset_next(cpus, -1), -1};
}

// The descriptor is the plan's.
static int try_open(struct kp_count_plan *plan, struct perf_event_attr attr,
                    struct kp_perf_site site, int leader)
{
    int fd = kp_perf_open_trial(attr, site, leader);
    if (fd >= 0)
        KP_VEC_PUSH(&plan->trials, fd);
    return fd;
}

static bool refuse_silence(const struct kp_event *event, struct kp_error *err)
{
    kp_fail(err, KP_ERROR_USAGE, "cannot count \"%s\": it happens only in kernel mode",
            event->name);
    return kp_error_advise(err, "leave out the modifier");
}

// The fields of Intel's register of top-down metrics, which open only in a group that `slots` leads
// (intel_pmu_hw_config).
static bool needs_slots(const struct kp_encoding *encoding)
{
    return encoding->attr.type == PERF_TYPE_RAW && strncmp(encoding->pmu, "cpu", 3) == 0 &&
           (encoding->attr.config & ~UINT64_C(0x700)) == 0x8000;
}

// The group to try an encoding in: none, unless it cannot open without `leader`, which may be NULL.
static int trial_group(struct kp_count_plan *plan, const struct kp_encoding *encoding,
                       const struct kp_event *leader)
{
    for (size_t i = 0; leader && needs_slots(encoding) && i < leader->encoding_count; i++) {
        if (strcmp(leader->encodings[i].pmu, encoding->pmu) == 0)
            return try_open(plan, leader->encodings[i].attr, trial_site(plan, encoding), -1);
    }
    return -1;
}

// Leaves the encoding as the kernel took it.
static bool try_encoding(struct kp_count_plan *plan, const struct kp_event *event,
                         struct kp_encoding *encoding, int group, struct kp_error *err)
{
    struct perf_event_attr *attr = &encoding->attr;
    attr->sample_period = 0;
    attr->freq = false;
    if (event->precise_max)
        attr->precise_ip = 0;
    bool kernel_only = kp_perf_is_kernel_only(attr, event->tracepoint);
    if (kernel_only && attr->exclude_kernel && !event->tracepoint)
        return refuse_silence(event, err);

    struct kp_perf_site site = trial_site(plan, encoding);
    if (try_open(plan, *attr, site, group) >= 0)
        return true;
    int errnum = errno;
    if ((errnum == EACCES || errnum == EPERM) && !event->levels_given && !kernel_only) {
        struct perf_event_attr user = *attr;
        user.exclude_kernel = user.exclude_hv = true;
        if (try_open(plan, user, site, group) >= 0) {
            *attr = user;
            // The clocks run in both modes whatever is asked.
            plan->user_only |= !kp_perf_is_clock(&user);
            return true;
        }
        errnum = errno == ENOENT ? ENOENT : errnum;
    }
    return kp_perf_explain(err, errnum, "count", event->name, attr, site);
}

// A hybrid CPU may have an event on one kind of core only, so one PMU that takes it will do.
static bool try_event(struct kp_count_plan *plan, struct kp_counted *counted,
                      const struct kp_event *leader, struct kp_error *err)
{
    struct kp_event *event = counted->event;
    struct kp_error refusal = {0};
    size_t kept = 0;
    for (size_t i = 0; i < event->encoding_count; i++) {
        int group = trial_group(plan, &event->encodings[i], leader);
        if (try_encoding(plan, event, &event->encodings[i], group, &refusal)) {
            event->encodings[kept++] = event->encodings[i];
        } else if (refusal.code != KP_ERROR_UNSUPPORTED && refusal.code != KP_ERROR_PERMISSION) {
            *err = refusal;
            return false;
        }
    }
    event->encoding_count = kept;
    if (kept == 0)
        counted->refusal = kp_memdup(&refusal, sizeof(refusal));
    return true;
}

static bool takes_turns(const struct kp_encoding *encoding)
{
    uint32_t type = encoding->attr.type;
    return type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT &&
           type != PERF_TYPE_BREAKPOINT;
}

// The encoding of `event` that can be in a group on the PMU of `home`, or NULL.
static const struct kp_encoding *encoding_beside(const struct kp_event *event,
                                                 const struct kp_encoding *home)
{
    for (size_t i = 0; i < event->encoding_count; i++) {
        if (strcmp(event->encodings[i].pmu, home->pmu) == 0)
            return &event->encodings[i];
    }
    const struct kp_encoding *only = event->encodings;
    bool fits = event->encoding_count == 1 && !only->uncore && !home->uncore;
    return fits && (!only->has_cpus || !home->has_cpus) ? only : NULL;
}

// Adds the slots of `members` on one PMU. Returns how many of them it took, from the first on.
static size_t add_group_on(struct kp_count_plan *plan, const size_t *members, size_t count,
                           const struct kp_encoding *home)
{
    size_t leader = plan->slots.count;
    int leader_fd = -1;
    bool multiplexed = false;
    size_t taken = 0;
    for (; taken < count; taken++) {
        const struct kp_event *event = plan->counted.items[members[taken]].event;
        const struct kp_encoding *encoding = encoding_beside(event, home);
        if (!encoding)
            break;
        if (count > 1) {
            int fd = try_open(plan, encoding->attr, trial_site(plan, home), leader_fd);
            if (fd < 0)
                break;
            leader_fd = taken == 0 ? fd : leader_fd;
        }
        struct kp_count_slot slot = {members[taken], encoding, encoding->attr, leader, false};
        if (taken > 0)
            slot.attr.pinned = slot.attr.exclusive = false;
        multiplexed |= takes_turns(encoding);
        KP_VEC_PUSH(&plan->slots, slot);
    }
    for (size_t i = leader; i < plan->slots.count; i++)
        plan->slots.items[i].multiplexed = multiplexed;
    return taken;
}

// Adds the group on each of its PMUs, or nothing. Returns how many members fit on all of them.
static size_t add_group(struct kp_count_plan *plan, const size_t *members, size_t count)
{
    const struct kp_event *widest = plan->counted.items[members[0]].event;
    for (size_t i = 1; i < count; i++) {
        const struct kp_event *event = plan->counted.items[members[i]].event;
        widest = event->encoding_count > widest->encoding_count ? event : widest;
    }
    size_t before = plan->slots.count;
    size_t fit = count;
    for (size_t i = 0; fit == count && i < widest->encoding_count; i++)
        fit = add_group_on(plan, members, count, &widest->encodings[i]);
    if (fit < count)
        plan->slots.count = before;
    return fit;
}

static bool add_groups(struct kp_count_plan *plan, const size_t *members, size_t count,
                       struct kp_error *err)
{
    for (size_t first = 0, size = count; first < count;) {
        size_t fit = add_group(plan, members + first, size);
        if (fit == size) {
            first += size;
            size = count - first;
            continue;
        }
        size = KP_MAX(fit, 1);
        const struct kp_counted *misfit = &plan->counted.items[members[first + size]];
        if (misfit->grouping == KP_GROUP_JOINS) {
            kp_fail(err, KP_ERROR_UNSUPPORTED,
                    "cannot count \"%s\" as event %zu of the group of \"%s\": the group is too "
                    "large for the hardware's counters, or mixes PMUs",
                    misfit->event->name, size + 1, plan->counted.items[members[first]].event->name);
            return kp_error_advise(err, "split the group; events outside groups take turns");
        }
        plan->split = true;
    }
    return true;
}

bool kp_count_plan_settle(struct kp_count_plan *plan, struct kp_error *err)
{
    if (plan->per & KP_PER_CLUSTER &&
        kp_topology_locate(kp_cpuset_next(&plan->cpus, -1)).cluster < 0) {
        if (kp_kernel_is_at_least("5.16"))
            kp_fail(err, KP_ERROR_UNSUPPORTED,
                    "cannot count per cluster: Linux finds no clusters of cores on this machine");
        else
            kp_fail_old_kernel(err, "5.16", "counting per cluster");
        return kp_error_advise(err, "count per core, or per node");
    }
    KP_AUTO_FREE size_t *members = kp_alloc(plan->counted.count + 1, sizeof(size_t));
    size_t count = 0;
    for (size_t i = 0; i < plan->counted.count; i++) {
        struct kp_counted *counted = &plan->counted.items[i];
        if (counted->grouping == KP_GROUP_LEADS) {
            if (!add_groups(plan, members, count, err))
                return false;
            count = 0;
        }
        const struct kp_event *leader = count > 0 ? plan->counted.items[members[0]].event : NULL;
        if (!counted->refusal && !try_event(plan, counted, leader, err))
            return false;
        if (!counted->refusal)
            members[count++] = i;
    }
    return add_groups(plan, members, count, err);
}
