#include "base/sysfs.h"
#include "sources/count/sites.h"

#include <sys/epoll.h>

static struct kp_perf_backend *unwrap(struct kp_count_backend *base)
{
    return KP_CONTAINER(base, struct kp_perf_backend, base);
}

static void sweep(struct kp_count_backend *base, struct kp_tally *tally)
{
    struct epoll_event edges[64];
    while (epoll_wait(base->sweep_fd, edges, KP_COUNT(edges), 0) == KP_COUNT(edges))
        continue;
    kp_later_sweep(unwrap(base)->later);
    if (!unwrap(base)->reports_exits)
        return;
    KP_VEC_EACH (site, &unwrap(base)->sites)
        base->lost += kp_inherited_sweep(site->inherited, tally);
}

static void read_sites(struct kp_count_backend *base, struct kp_tally *tally)
{
    struct kp_perf_backend *backend = unwrap(base);
    bool lumps_inherited = backend->splits_inherited && !backend->reports_exits;
    KP_VEC_EACH (site, &backend->sites) {
        if (lumps_inherited)
            kp_inherited_read(site->inherited);
        kp_counter_set_read(&site->set, backend->plan, backend->changes);
        kp_counter_set_retime(&site->set, backend->changes);
        kp_tally_add(tally, &site->origin, backend->changes, backend->options.uncore);
    }
    if (backend->later) {
        sweep(base, tally);
        kp_later_read(backend->later, tally);
    }
    KP_VEC_EACH (site, &backend->sites) {
        struct kp_task_id whose = {backend->has_children ? -1 : site->origin.pid, -1};
        if (lumps_inherited && kp_inherited_report_rest(site->inherited, whose, tally))
            base->merged = true;
    }
    if (backend->later && backend->running)
        kp_later_attach(backend->later);
}

static void enable(struct kp_count_backend *base, bool on)
{
    struct kp_perf_backend *backend = unwrap(base);
    backend->running = on;
    if (on && backend->options.on_exec) {
        backend->options.on_exec = false;
        return;
    }
    if (on && backend->options.enabled) {
        backend->options.enabled = false;
        KP_VEC_EACH (site, &backend->sites)
            kp_counter_set_read(&site->set, backend->plan, backend->changes);
        return;
    }
    if (backend->later && !on)
        kp_later_enable(backend->later, false);
    // A thread that is being born can copy its parent's state just before the first request
    // reaches the parent, and join the list of inherited events just after. The second one finds it
    // there.
    int passes = backend->options.inherit || backend->splits_inherited ? 2 : 1;
    while (passes-- > 0) {
        KP_VEC_EACH (site, &backend->sites) {
            if (on && backend->options.inherit)
                kp_count_site_anchor(site);
            if (site->inherited && !on)
                kp_inherited_enable(site->inherited, false);
            kp_counter_set_enable(&site->set, backend->plan, on);
            if (site->inherited && on)
                kp_inherited_enable(site->inherited, true);
        }
    }
    if (backend->later && on)
        kp_later_enable(backend->later, true);
}

static void finish(struct kp_count_backend *base, struct kp_tally *tally)
{
    struct kp_perf_backend *backend = unwrap(base);
    if (!backend->reports_exits)
        return;
    struct kp_task_id whose;
    bool any_alive = kp_count_sites_missed(backend, backend->options.inherit, &whose) > 0;
    sweep(base, tally);
    if (!any_alive && !base->lost)
        return;
    if (base->lost)
        whose = (struct kp_task_id){-1, -1};
    KP_VEC_EACH (site, &backend->sites) {
        kp_inherited_read(site->inherited);
        base->merged |= kp_inherited_report_rest(site->inherited, whose, tally) &&
                        (backend->options.inherit ? whose.pid : whose.tid) < 0;
    }
}

static void free_backend(struct kp_count_backend *base)
{
    struct kp_perf_backend *backend = unwrap(base);
    kp_count_sites_close(backend);
    kp_fd_close(&base->sweep_fd);
    free(backend->changes);
    free(backend);
}

static struct kp_count_backend *open_backend(const struct kp_count_plan *plan, bool uncore,
                                             struct kp_error *err)
{
    static const struct kp_count_backend_ops OPS = {read_sites, sweep, enable, finish,
                                                    free_backend};
    struct kp_perf_backend *backend = KP_NEW(struct kp_perf_backend);
    backend->base = (struct kp_count_backend){.ops = &OPS, .sweep_fd = -1};
    backend->plan = plan;
    backend->options.uncore = uncore;
    backend->changes = kp_alloc(plan->slots.count + 1, sizeof(struct kp_reading));
    if (kp_count_sites_open(backend, err))
        return &backend->base;
    free_backend(&backend->base);
    return NULL;
}

struct kp_count_backend *kp_count_perf_open(const struct kp_count_plan *plan, struct kp_error *err)
{
    enum kp_target_kind kind = plan->target->kind;
    if (plan->per & KP_PER_ANY_TASK && kind != KP_TARGET_TASKS) {
        kp_fail(err, KP_ERROR_UNSUPPORTED,
                "the perf backend cannot split CPUs or cgroups by thread or process");
        kp_error_advise(err, "use the BPF backend, or name the processes with -p");
        return NULL;
    }
    if (plan->per & KP_PER_CGROUP && kind != KP_TARGET_CGROUPS) {
        kp_fail(err, KP_ERROR_UNSUPPORTED, "the perf backend splits only named cgroups by cgroup");
        kp_error_advise(err, "use the BPF backend, or name the cgroups with -G");
        return NULL;
    }
    const struct kp_event *privileged = kp_count_plan_privileged(plan, KP_INHERIT_NEVER);
    if (privileged) {
        kp_inheritance_refuse(err, "count", privileged->name);
        kp_error_advise(err, "use the BPF backend (KPERF_BPF_LOG=1 shows why it may not load); or "
                             "name a cgroup (-G), CPUs (-C) or single threads (-t)");
        return NULL;
    }
    return open_backend(plan, false, err);
}

struct kp_count_backend *kp_count_uncore_open(const struct kp_count_plan *plan,
                                              struct kp_error *err)
{
    return open_backend(plan, true, err);
}
