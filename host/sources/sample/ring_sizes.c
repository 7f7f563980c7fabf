#include "sources/sample/ring_sizes.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "perf/open.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    // A CPU's ring holds a tenth of a second's samples, within these bounds.
    RING_LEAST = 512 << 10,
    RING_MOST = 32 << 20,
    RINGS_MOST = 256 << 20,
    // What to expect a second where only a period is known.
    ASSUMED_RATE = 200000,

    // The ring of stacks must hold the deep dumps that come before rules are taught. And generated
    // code always takes dumps, so it holds a CPU's for as long as the collector may have to wait.
    STACK_RING_LEAST = 16 << 20,
    STACK_RING_MS = 40,
    // A tracepoint can fire hundreds of times in the millisecond before the first rule is taught.
    TRACEPOINT_STACK_RING_LEAST = 64 << 20,
};

// What the kernel has charged to RLIMIT_MEMLOCK for this process's rings.
static size_t pinned_bytes(void)
{
    KP_AUTO_FREE char *status = kp_sysfs_text("/proc/self/status");
    const char *line = status ? strstr(status, "\nVmPin:") : NULL;
    return line ? strtoul(strchr(line, ':') + 1, NULL, 10) << 10 : 0;
}

// Without privilege all rings share what may be locked, so a source takes half of what is left.
static size_t ring_budget(const struct kp_cpuset *cpus)
{
    size_t budget = RINGS_MOST;
    struct rlimit lockable;
    if (geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &lockable) == 0) {
        size_t pinned = pinned_bytes();
        budget = KP_MIN(budget, lockable.rlim_cur > pinned ? (lockable.rlim_cur - pinned) / 2 : 0);
    }
    size_t each = RING_MOST;
    while (each > RING_LEAST / 2 && each * (size_t)kp_cpuset_count(cpus) > budget)
        each /= 2;
    return each;
}

// A second, on one CPU.
static uint64_t rate_of(const struct perf_event_attr *attr, uint64_t otherwise)
{
    return attr->freq               ? attr->sample_freq
           : kp_perf_is_clock(attr) ? KP_NS_PER_S / attr->sample_period
                                    : otherwise;
}

static size_t ring_bytes(const struct perf_event_attr *attr, const struct kp_cpuset *cpus)
{
    size_t record = 128 + attr->sample_stack_user + (attr->sample_max_stack ? 256 : 0);
    uint64_t rate = KP_MIN(rate_of(attr, ASSUMED_RATE), ASSUMED_RATE);
    return KP_MIN(KP_MAX(rate * record / 10, RING_LEAST), ring_budget(cpus));
}

bool kp_sample_size_rings(struct kp_ring_sizes *sizes, const struct perf_event_attr *attr,
                          const struct kp_cpuset *cpus, size_t asked, struct kp_error *err)
{
    size_t least = attr->sample_stack_user ? 128 << 10 : 4 << 10;
    *sizes = (struct kp_ring_sizes){.wanted = asked ? asked : ring_bytes(attr, cpus),
                                    .least = asked ? asked : least};
    if (!attr->sample_stack_user || sizes->wanted >= least)
        return true;
    kp_fail(err, KP_ERROR_USAGE, "a ring of %zu bytes is too small for samples with whole stacks",
            asked);
    return kp_error_advise(err, "give at least \"128KiB\", or stack = \"fp\"");
}

size_t kp_sample_stack_ring_bytes(const struct perf_event_attr *attr, const struct kp_cpuset *cpus,
                                  size_t asked)
{
    size_t count = (size_t)kp_cpuset_count(cpus);
    if (asked)
        return asked * count;
    size_t of_one_cpu = rate_of(attr, 0) * STACK_RING_MS / 1000 * attr->sample_stack_user;
    size_t wanted = KP_MAX(ring_bytes(attr, cpus) * count / 8, of_one_cpu);
    size_t least =
        attr->type == PERF_TYPE_TRACEPOINT ? TRACEPOINT_STACK_RING_LEAST : STACK_RING_LEAST;
    return KP_MIN(KP_MAX(wanted, least), RINGS_MOST);
}
