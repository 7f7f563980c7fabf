#include "sources/count/set.h"

#include "base/sysfs.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool leads(const struct kp_count_plan *plan, size_t slot)
{
    return slot == plan->slots.count || plan->slots.items[slot].leader == slot;
}

static bool open_slot(struct kp_counter_set *set, const struct kp_count_plan *plan, size_t index,
                      struct kp_perf_site site, struct kp_counter_options options,
                      struct kp_error *err)
{
    bool is_clock = index == plan->slots.count;
    const struct kp_count_slot *slots = plan->slots.items;
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .exclude_kernel = true};
    if (!is_clock)
        attr = slots[index].attr;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING |
                       (set->grouped ? PERF_FORMAT_GROUP : 0);
    attr.disabled = leads(plan, index) && !options.enabled;
    attr.enable_on_exec = attr.disabled && options.on_exec;
    attr.inherit = options.inherit;
    attr.inherit_thread = options.inherit && !options.children;
    attr.inherit_stat = options.report_exits;

    set->fds[index] =
        kp_perf_open(&attr, site, leads(plan, index) ? -1 : set->fds[slots[index].leader]);
    if (set->fds[index] >= 0)
        return true;
    int errnum = errno;
    const char *name = is_clock ? NULL : plan->counted.items[slots[index].counted].event->name;
    kp_perf_explain(err, errnum, "count", name, &attr, site);
    if (errnum == EMFILE)
        kp_error_advise(err, "it takes a descriptor for each event on each thread or CPU: raise "
                             "`ulimit -n`, or count as root with the BPF backend");
    else if (attr.inherit_thread && !kp_perf_has_inherit_thread())
        kp_error_advise(err, "count as root, with the BPF backend; or count the target's children "
                             "too, and not by process");
    return false;
}

bool kp_counter_set_open(struct kp_counter_set *set, const struct kp_count_plan *plan,
                         struct kp_perf_site site, struct kp_counter_options options,
                         struct kp_error *err)
{
    set->size = plan->slots.count + 1;
    set->fds = memset(kp_alloc(set->size, sizeof(int)), -1, set->size * sizeof(int));
    set->totals = kp_alloc(set->size, sizeof(struct kp_reading));
    // Reading an inherited group fails while one of its copies is being made or taken apart.
    set->grouped = !options.inherit;

    bool ok = true;
    bool multiplexed = false;
    for (size_t i = 0; ok && i < plan->slots.count; i++) {
        if (kp_count_slot_is_uncore(plan, i) == options.uncore &&
            kp_count_slot_runs_on(plan, i, site.cpu)) {
            ok = open_slot(set, plan, i, site, options, err);
            multiplexed |= plan->slots.items[i].multiplexed;
        }
    }
    if (ok && site.tid >= 0 && site.cpu >= 0 && (multiplexed || plan->per & KP_PER_ANY_TASK))
        ok = open_slot(set, plan, plan->slots.count, site, options, err);
    if (!ok)
        kp_counter_set_close(set);
    return ok;
}

void kp_counter_set_close(struct kp_counter_set *set)
{
    for (size_t i = set->size; i > 0; i--)
        kp_fd_close(&set->fds[i - 1]);
    free(set->fds);
    free(set->totals);
    *set = (struct kp_counter_set){0};
}

void kp_counter_set_enable(const struct kp_counter_set *set, const struct kp_count_plan *plan,
                           bool on)
{
    for (size_t i = 0; i < set->size; i++) {
        if (set->fds[i] >= 0 && leads(plan, i))
            ioctl(set->fds[i], on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    }
}

// Reads the totals of `first` and, if it leads a group that is read whole, of its members.
// Returns how many that makes: 0 if the kernel has put a pinned event off its hardware.
static size_t read_totals(const struct kp_counter_set *set, size_t first, struct kp_reading *totals)
{
    if (!set->grouped)
        return read(set->fds[first], totals, sizeof(*totals)) == sizeof(*totals);
    struct {
        uint64_t count, enabled_ns, running_ns;
        uint64_t values[2045]; // the kernel's limit on a group
    } group;
    if (read(set->fds[first], &group, sizeof(group)) <= 0)
        return 0;
    size_t count = KP_MIN(group.count, set->size - first);
    for (size_t i = 0; i < count; i++)
        totals[i] = (struct kp_reading){group.values[i], group.enabled_ns, group.running_ns};
    return count;
}

void kp_counter_set_read(struct kp_counter_set *set, const struct kp_count_plan *plan,
                         struct kp_reading *changes)
{
    memset(changes, 0, set->size * sizeof(*changes));
    for (size_t i = 0, read_up_to = 0; i < set->size; i++) {
        if (set->fds[i] < 0)
            continue;
        if (!set->grouped || leads(plan, i))
            read_up_to = i + read_totals(set, i, &changes[i]);
        if (i >= read_up_to) {
            changes[i].enabled_ns = 1; // and never ran
            continue;
        }
        struct kp_reading now = changes[i];
        struct kp_reading *total = &set->totals[i];
        changes[i] = kp_reading_since(now, *total);
        total->value += changes[i].value;
        total->enabled_ns += changes[i].enabled_ns;
        total->running_ns += changes[i].running_ns;
        if (i < plan->slots.count &&
            plan->counted.items[plan->slots.items[i].counted].event->snapshot)
            changes[i] = (struct kp_reading){now.value, 1, 1};
    }
}

void kp_counter_set_retime(const struct kp_counter_set *set, struct kp_reading *changes)
{
    size_t clock = set->size - 1;
    for (size_t i = 0; set->fds[clock] >= 0 && i < clock; i++)
        changes[i].enabled_ns = set->fds[i] >= 0 ? changes[clock].running_ns : 0;
}
