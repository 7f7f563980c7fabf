#include "bpf/cpu_counter.h"

#include "base/sysfs.h"
#include "bpf/maps.h"
#include "perf/events/event.h"
#include "perf/open.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

static bool open_on(struct kp_cpu_counter *counter, const struct kp_event *event,
                    const struct kp_encoding *encoding, int cpu, struct kp_error *err)
{
    // A difference of two readings cannot be scaled, so the event must never take turns.
    struct perf_event_attr attr = encoding->attr;
    attr.pinned = true;
    struct kp_perf_site site = {-1, cpu, -1};
    int fd = kp_perf_open(&attr, site, -1);
    if (fd < 0)
        return kp_perf_explain(err, errno, "count", event->name, &attr, site);
    KP_VEC_PUSH(&counter->events, fd);
    if (read(fd, &(uint64_t){0}, sizeof(uint64_t)) == 0)
        return kp_perf_explain(err, EBUSY, "count", event->name, &attr, site);
    return bpf_map_update_elem(counter->map, &cpu, &fd, BPF_ANY) == 0 ||
           kp_fail_errno(err, errno, "cannot read \"%s\" from BPF", event->name);
}

static bool open_everywhere(struct kp_cpu_counter *counter, const struct kp_event *event,
                            struct kp_error *err)
{
    if (event->encodings[0].uncore)
        return kp_fail(err, KP_ERROR_USAGE, "\"%s\" counts a device, and no thread", event->name);
    struct kp_cpuset online;
    struct kp_map_shape shape = {BPF_MAP_TYPE_PERF_EVENT_ARRAY, sizeof(int), sizeof(int),
                                 (uint32_t)libbpf_num_possible_cpus()};
    if (!kp_cpuset_online(&online, err) || (counter->map = kp_bpf_map_new(shape, err)) < 0)
        return false;
    for (size_t i = 0; i < event->encoding_count; i++) {
        const struct kp_encoding *encoding = &event->encodings[i];
        KP_CPUSET_EACH (cpu, &online) {
            if ((!encoding->has_cpus || kp_cpuset_has(&encoding->cpus, cpu)) &&
                !open_on(counter, event, encoding, cpu, err))
                return false;
        }
    }
    return true;
}

bool kp_cpu_counter_open(struct kp_cpu_counter *counter, const char *spec, struct kp_error *err)
{
    *counter = (struct kp_cpu_counter){.map = -1};
    struct kp_event *event = kp_event_parse(spec, err);
    bool ok = event && open_everywhere(counter, event, err);
    kp_event_free(event);
    return ok;
}

void kp_cpu_counter_close(struct kp_cpu_counter *counter)
{
    kp_fd_close(&counter->map);
    KP_VEC_EACH (fd, &counter->events)
        kp_fd_close(fd);
    KP_VEC_FREE(&counter->events);
}
