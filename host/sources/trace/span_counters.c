#include "sources/trace/span_counters.h"

#include "base/sysfs.h"
#include "perf/open.h"
#include "programs/spans.h"

#include <bpf/bpf.h>
#include <errno.h>

const size_t kp_span_max_events = KP_SPAN_MAX_EVENTS;

static bool install_on(int map, size_t index, const struct kp_event *event,
                       const struct kp_encoding *encoding, int cpu, struct kp_error *err)
{
    struct kp_perf_site site = {-1, cpu, -1};
    KP_AUTO_CLOSE int counter = kp_perf_open(&encoding->attr, site, -1);
    if (counter < 0)
        return kp_perf_explain(err, errno, "count", event->name, &encoding->attr, site);
    __u32 key = (__u32)((size_t)cpu * KP_SPAN_MAX_EVENTS + index);
    return bpf_map_update_elem(map, &key, &counter, BPF_ANY) == 0 ||
           kp_fail_errno(err, errno, "cannot read \"%s\" from BPF", event->name);
}

bool kp_span_counter_install(int map, size_t index, const struct kp_event *event,
                             const struct kp_target *target, struct kp_error *err)
{
    for (size_t i = 0; i < event->encoding_count; i++) {
        const struct kp_encoding *encoding = &event->encodings[i];
        if (encoding->uncore) {
            kp_fail(err, KP_ERROR_UNSUPPORTED, "\"%s\" counts a device, not a thread", event->name);
            return kp_error_advise(err, "count it beside the spans, with kperf.count");
        }
        KP_CPUSET_EACH (cpu, &target->cpus) {
            if ((!encoding->has_cpus || kp_cpuset_has(&encoding->cpus, cpu)) &&
                !install_on(map, index, event, encoding, cpu, err))
                return false;
        }
    }
    return true;
}
