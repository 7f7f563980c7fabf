#include "sources/spe/request.h"

#include "base/sysfs.h"
#include "perf/events/devices.h"
#include "perf/events/machine.h"
#include "perf/events/terms.h"
#include "perf/open.h"

#include <errno.h>

#define PMU_KIND "arm_spe"
#define MAX_PERIOD UINT64_C(0xffffff00)

enum {
    // At a few billion operations a second, this makes about 5 MB a second on each CPU.
    DEFAULT_PERIOD = 65536,
    PERIOD_STEP = 256,
};

static uint32_t min_interval_of(const char *pmu)
{
    KP_AUTO_FREE char *text = kp_pmu_read(pmu, "caps", "min_interval");
    uint64_t interval = PERIOD_STEP;
    return text && kp_term_number(text, &interval) ? (uint32_t)interval : PERIOD_STEP;
}

static bool describe_machine(struct kp_spe_machine *machine, struct kp_error *err)
{
    struct kp_cpuset online;
    if (!kp_cpuset_online(&online, err))
        return false;
    KP_CPUSET_EACH (cpu, &online) {
        int64_t midr = 0;
        kp_sysfs_number(&midr, "%s/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1",
                        kp_machine_root(), cpu);
        KP_VEC_PUSH(&machine->cpus, (struct kp_spe_cpu){cpu, (uint32_t)midr, KP_SPE_NO_PMU, 0});
    }
    KP_AUTO_NAMES struct kp_names pmus = {0};
    kp_pmu_list_matching(PMU_KIND, &pmus);
    KP_VEC_EACH (pmu, &pmus.list) {
        struct kp_encoding encoding = {0};
        if (!kp_pmu_describe(*pmu, &encoding, err))
            return false;
        uint32_t min_interval = min_interval_of(*pmu);
        KP_VEC_EACH (cpu, &machine->cpus) {
            if (!encoding.has_cpus || kp_cpuset_has(&encoding.cpus, cpu->number)) {
                cpu->pmu_type = encoding.attr.type;
                cpu->min_interval = min_interval;
            }
        }
    }
    return true;
}

// The kernel would change a period that it cannot have without a word.
static bool check_period(const struct kp_encoding *encoding, struct kp_error *err)
{
    unsigned long long period = encoding->attr.sample_period;
    uint32_t least = min_interval_of(encoding->pmu);
    if (encoding->attr.freq) {
        kp_fail(err, KP_ERROR_USAGE, "SPE cannot sample at a frequency");
        return kp_error_advise(err, "give a period, in operations: %u at least", least);
    }
    if (period < least) {
        kp_fail(err, KP_ERROR_USAGE, "the period %llu is below the minimum of %s, which is %u",
                period, encoding->pmu, least);
        return kp_error_advise(err, "give at least that; the default is %d", DEFAULT_PERIOD);
    }
    if (period > MAX_PERIOD)
        return kp_fail(err, KP_ERROR_USAGE, "the period %llu is above SPE's maximum, which is %llu",
                       period, (unsigned long long)MAX_PERIOD);
    return true;
}

static bool add_leader(struct kp_spe_events *events, struct kp_encoding *encoding,
                       struct kp_error *err)
{
    struct kp_event *event = events->event;
    struct perf_event_attr *attr = &encoding->attr;
    if (strncmp(encoding->pmu, PMU_KIND, strlen(PMU_KIND)) != 0) {
        kp_fail(err, KP_ERROR_USAGE, "\"%s\" is not an SPE event", event->name);
        return kp_error_advise(err, "write it as arm_spe/load_filter=1/, or use kperf.sample");
    }
    if (!attr->sample_period)
        attr->sample_period = DEFAULT_PERIOD;
    // Times, threads and mappings all hang on timestamps.
    if (!check_period(encoding, err) || !kp_terms_apply(event, encoding, "ts_enable=1", err))
        return false;
    events->period = attr->sample_period - attr->sample_period % PERIOD_STEP;

    if (!kp_perf_may_see_kernel() && !attr->exclude_kernel) {
        if (event->levels_given)
            return kp_perf_explain(err, EACCES, "sample", event->name, attr, KP_PERF_OURSELVES);
        events->user_only = true;
        attr->exclude_kernel = attr->exclude_hv = true;
    }
    attr->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr->sample_id_all = attr->context_switch = true;
    struct kp_fanout_event leader = {event->name, *attr, .is_leader = true,
                                     .cpus = encoding->has_cpus ? &encoding->cpus : NULL,
                                     .inheritance = kp_inheritance_of(encoding)};
    memcpy(leader.later_configs, encoding->later_configs, sizeof(leader.later_configs));
    KP_VEC_PUSH(&events->leaders, leader);
    return true;
}

static bool choose_cpus(struct kp_spe_events *events, const struct kp_target *target,
                        struct kp_error *err)
{
    KP_CPUSET_EACH (cpu, &target->cpus) {
        KP_VEC_EACH (leader, &events->leaders) {
            if (!leader->cpus || kp_cpuset_has(leader->cpus, cpu))
                kp_cpuset_add(&events->cpus, cpu);
        }
    }
    if (kp_cpuset_count(&events->cpus) > 0)
        return true;
    KP_AUTO_FREE char *cpus = kp_cpuset_format(&events->event->encodings->cpus);
    kp_fail(err, KP_ERROR_UNSUPPORTED, "none of the target's CPUs has \"%s\"", events->event->name);
    return kp_error_advise(err, "%s is on CPUs %s", events->event->encodings->pmu, cpus);
}

bool kp_spe_events_resolve(struct kp_spe_events *events, const struct kp_spe_request *request,
                           struct kp_error *err)
{
    events->event = kp_event_parse(request->event, err);
    if (!events->event)
        return false;
    for (size_t i = 0; i < events->event->encoding_count; i++) {
        if (!add_leader(events, &events->event->encodings[i], err))
            return false;
    }
    events->machine.pmu_type = events->event->encodings->attr.type;
    return choose_cpus(events, request->target, err) && describe_machine(&events->machine, err);
}

void kp_spe_events_free(struct kp_spe_events *events)
{
    kp_event_free(events->event);
    KP_VEC_FREE(&events->leaders);
    kp_spe_machine_free(&events->machine);
}
