#include "base/clock.h"
#include "base/map.h"
#include "base/sysfs.h"
#include "perf/events/topology.h"
#include "sources/count/backend.h"
#include "sources/count/inherited.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/stat.h>

enum {
    // How long to try for an attachment during which the target starts no thread.
    ATTACH_PATIENCE_MS = 300,
    // Shared among the buffers of exits; a page holds a hundred.
    EXIT_PAGES = 256,
    MAX_EXIT_PAGES_EACH = 16,
    MAX_EXIT_BUFFERS = 4096,
};

struct site {
    struct kp_count_origin origin;
    struct kp_counter_set set;
    struct kp_inherited *inherited; // NULL unless later threads are told apart
    int anchor;                     // see `anchor`; or -1
};

struct backend {
    struct kp_count_backend base;
    const struct kp_count_plan *plan;
    struct kp_counter_options options;
    bool splits_inherited; // later threads are told apart
    bool reports_exits;    // by their own reports
    bool has_children;
    bool running;
    struct kp_later *later; // there if it `sweeps`
    size_t exit_pages;
    KP_VEC(struct site) sites;
    struct kp_map attached; // tids
    struct kp_reading *changes;
};

static struct backend *unwrap(struct kp_count_backend *base)
{
    return KP_CONTAINER(base, struct backend, base);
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
    struct backend *backend = unwrap(base);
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

// An event that is not inherited keeps the kernel from swapping a thread's counters with those of
// a child, which may have missed the request to enable them.
static void anchor(struct site *site)
{
    struct perf_event_attr idle = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = true,
                                   .exclude_kernel = true};
    if (site->anchor < 0)
        site->anchor = kp_perf_open(&idle, (struct kp_perf_site){site->origin.tid, -1, -1}, -1);
}

static void enable(struct kp_count_backend *base, bool on)
{
    struct backend *backend = unwrap(base);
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
                anchor(site);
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

// Counts the target's threads that have no site, or with `processes` whose process has none, and
// gives what they have in common.
static size_t find_later_threads(const struct backend *backend, bool processes,
                                 struct kp_task_id *common)
{
    kp_tasks threads = {0};
    kp_target_threads(backend->plan->target, &threads, &(struct kp_error){0});
    size_t count = 0;
    *common = (struct kp_task_id){-1, -1};
    KP_VEC_EACH (thread, &threads) {
        if (kp_map_find(&backend->attached, (uint64_t)(processes ? thread->pid : thread->tid)))
            continue;
        bool same_process = count == 0 || thread->pid == common->pid;
        *common = (struct kp_task_id){same_process ? thread->pid : -1, count ? -1 : thread->tid};
        count++;
    }
    KP_VEC_FREE(&threads);
    return count;
}

static void finish(struct kp_count_backend *base, struct kp_tally *tally)
{
    struct backend *backend = unwrap(base);
    if (!backend->reports_exits)
        return;
    struct kp_task_id whose;
    bool any_alive = find_later_threads(backend, backend->options.inherit, &whose) > 0;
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

static void close_sites(struct backend *backend)
{
    KP_VEC_EACH (site, &backend->sites) {
        kp_fd_close(&site->anchor);
        kp_inherited_close(site->inherited);
        kp_counter_set_close(&site->set);
    }
    KP_VEC_FREE(&backend->sites);
    kp_map_free(&backend->attached);
    kp_later_free(backend->later);
    backend->later = NULL;
}

static void free_backend(struct kp_count_backend *base)
{
    struct backend *backend = unwrap(base);
    close_sites(backend);
    kp_fd_close(&base->sweep_fd);
    free(backend->changes);
    free(backend);
}

// A thread that has gone is no error.
static bool add_site(struct backend *backend, struct kp_count_origin origin, int cgroup_fd,
                     struct kp_error *err)
{
    struct kp_perf_site where = {origin.tid, origin.cpu, cgroup_fd};
    struct site site = {.origin = origin, .anchor = -1};
    if (!kp_counter_set_open(&site.set, backend->plan, where, backend->options, err))
        return err->errnum == ESRCH;
    if (backend->splits_inherited) {
        site.inherited = kp_inherited_open(backend->plan, &site.set, where, backend->options,
                                           origin.pid, backend->later, backend->reports_exits, err);
        if (!site.inherited ||
            (backend->reports_exits && !kp_inherited_listen(site.inherited, backend->exit_pages,
                                                            backend->base.sweep_fd, err))) {
            kp_inherited_close(site.inherited);
            kp_counter_set_close(&site.set);
            return err->errnum == ESRCH;
        }
        // Swapping a thread's counters with a child's exchanges their counts by the events' order,
        // which differs in a child (perf_event_sync_stat).
        if (backend->options.inherit)
            anchor(&site);
    }
    KP_VEC_PUSH(&backend->sites, site);
    return true;
}

static bool add_on_cpus(struct backend *backend, const struct kp_cpuset *cpus,
                        struct kp_count_origin origin, int cgroup_fd, struct kp_error *err)
{
    KP_CPUSET_EACH (cpu, cpus) {
        origin.cpu = cpu;
        if (!add_site(backend, origin, cgroup_fd, err))
            return false;
    }
    return true;
}

// Whether an event exists on some kinds of core only. Time on the others would pass for
// multiplexing, and be made up for.
static bool misses_cpus(const struct kp_count_plan *plan, size_t counted)
{
    KP_CPUSET_EACH (cpu, &plan->cpus) {
        bool has_slots = false;
        bool runs = false;
        for (size_t i = 0; i < plan->slots.count; i++) {
            if (plan->slots.items[i].counted == counted && !kp_count_slot_is_uncore(plan, i)) {
                has_slots = true;
                runs |= kp_count_slot_runs_on(plan, i, cpu);
            }
        }
        if (has_slots && !runs)
            return true;
    }
    return false;
}

static bool add_threads(struct backend *backend, const kp_tasks *threads, struct kp_error *err)
{
    const struct kp_count_plan *plan = backend->plan;
    bool by_cpu = backend->reports_exits || plan->target->cpus_given || plan->per & KP_PER_ANY_CPU;
    for (size_t i = 0; !by_cpu && i < plan->counted.count; i++)
        by_cpu = misses_cpus(plan, i);
    size_t rings = threads->count * plan->slots.count * (size_t)kp_cpuset_count(&plan->cpus);
    if (backend->base.sweeps && rings > MAX_EXIT_BUFFERS)
        return kp_fail(err, KP_ERROR_SYSTEM, "too many threads to count the ones that they start");
    if (backend->base.sweeps)
        backend->later = kp_later_new(plan, backend->base.sweep_fd, by_cpu, backend->reports_exits);
    backend->exit_pages = MAX_EXIT_PAGES_EACH;
    while (backend->exit_pages > 1 && backend->exit_pages * rings > EXIT_PAGES)
        backend->exit_pages /= 2;

    KP_VEC_EACH (thread, threads) {
        struct kp_count_origin origin = {.cpu = -1, .pid = thread->pid, .tid = thread->tid};
        if (plan->per & KP_PER_ANY_TASK)
            kp_count_read_name(plan, origin.pid, origin.tid, origin.comm);
        kp_map_put(&backend->attached, (uint64_t)thread->tid);
        if (!(by_cpu ? add_on_cpus(backend, &plan->cpus, origin, -1, err)
                     : add_site(backend, origin, -1, err)))
            return false;
        if (backend->later &&
            !kp_later_watch(backend->later, *thread, backend->options.inherit, err))
            return false;
    }
    return true;
}

// A thread that starts meanwhile may or may not have inherited its parent's counters. Opening
// more on it could count it twice, so this starts over instead.
static bool attach(struct backend *backend, struct kp_error *err)
{
    const struct kp_target *target = backend->plan->target;
    uint64_t deadline_ns = kp_now_ns() + ATTACH_PATIENCE_MS * KP_NS_PER_MS;
    bool ok = true;
    do {
        close_sites(backend);
        kp_tasks threads = {0};
        ok = kp_target_threads(target, &threads, err) && add_threads(backend, &threads, err);
        KP_VEC_FREE(&threads);
        if (ok && !target->held)
            backend->base.uncertain = find_later_threads(backend, false, &(struct kp_task_id){0});
    } while (ok && backend->base.uncertain && kp_now_ns() < deadline_ns);
    return ok;
}

static bool open_on_tasks(struct backend *backend, struct kp_error *err)
{
    const struct kp_count_plan *plan = backend->plan;
    bool inherits = kp_target_inherits(plan->target);
    bool by_thread = plan->per & KP_PER_THREAD;
    backend->has_children = plan->target->children;
    backend->splits_inherited =
        inherits && (by_thread || (plan->per & KP_PER_PROCESS && backend->has_children));
    backend->options.inherit = inherits && !by_thread;
    backend->options.children = backend->has_children && !backend->splits_inherited;
    backend->options.on_exec = plan->target->held && !plan->paused;
    // A thread that is being born may miss a request to enable, and the kernel may then swap its
    // idle counters with its parent's for good. So these run at once, and starting only reads them.
    backend->options.enabled =
        inherits && !backend->splits_inherited && !plan->target->held && !plan->paused;
    if (backend->splits_inherited) {
        backend->reports_exits = kp_inherited_can_report();
        backend->base.sweeps = true;
        backend->base.sweep_fd = epoll_create1(EPOLL_CLOEXEC);
        if (attach(backend, err))
            return true;
        // That took descriptors and locked memory for each thread on each CPU.
        backend->base.sweeps = backend->reports_exits = false;
        kp_fd_close(&backend->base.sweep_fd);
    }
    return attach(backend, err);
}

void kp_count_read_name(const struct kp_count_plan *plan, pid_t pid, pid_t tid,
                        char comm[KP_COMM_SIZE])
{
    KP_AUTO_FREE char *name =
        kp_sysfs_text("/proc/%d/task/%d/comm", pid, plan->per & KP_PER_THREAD ? tid : pid);
    if (name)
        strncpy(comm, name, KP_COMM_SIZE - 1);
}

bool kp_count_cgroup_within(const struct kp_cgroup *inner, const struct kp_cgroup *outer)
{
    KP_AUTO_FREE char *inside = realpath(inner->path, NULL);
    KP_AUTO_FREE char *outside = realpath(outer->path, NULL);
    size_t length = outside ? strlen(outside) : 0;
    return inside && outside && strncmp(inside, outside, length) == 0 &&
           (inside[length] == '\0' || inside[length] == '/');
}

// Whether counting the cgroup would count its tasks a second time in some row.
static bool is_redundant(const struct kp_count_plan *plan, const struct kp_cgroup *cgroup)
{
    KP_VEC_EACH (other, &plan->target->cgroups) {
        if (kp_cgroup_id(other) == kp_cgroup_id(cgroup)
                ? other < cgroup
                : !(plan->per & KP_PER_CGROUP) && kp_count_cgroup_within(cgroup, other))
            return true;
    }
    return false;
}

static bool open_on_target(struct backend *backend, struct kp_error *err)
{
    const struct kp_target *target = backend->plan->target;
    struct kp_count_origin origin = KP_COUNT_ANYWHERE;
    if (target->kind == KP_TARGET_TASKS)
        return open_on_tasks(backend, err);
    if (target->kind == KP_TARGET_MACHINE)
        return add_on_cpus(backend, &backend->plan->cpus, origin, -1, err);
    KP_VEC_EACH (cgroup, &target->cgroups) {
        origin.cgroup = kp_cgroup_id(cgroup);
        if (!is_redundant(backend->plan, cgroup) &&
            !add_on_cpus(backend, &backend->plan->cpus, origin, cgroup->fd, err))
            return false;
    }
    return true;
}

// A device names one CPU to be read on for each part of the machine that has such a device.
static bool open_on_devices(struct backend *backend, struct kp_error *err)
{
    struct kp_cpuset sockets = {0};
    KP_CPUSET_EACH (cpu, &backend->plan->cpus)
        kp_cpuset_add(&sockets, kp_topology_locate(cpu).socket % KP_MAX_CPUS);
    struct kp_cpuset cpus = {0};
    KP_VEC_EACH (slot, &backend->plan->slots) {
        KP_CPUSET_EACH (cpu, &slot->encoding->cpus) {
            if (slot->encoding->uncore &&
                kp_cpuset_has(&sockets, kp_topology_locate(cpu).socket % KP_MAX_CPUS))
                kp_cpuset_add(&cpus, cpu);
        }
    }
    return add_on_cpus(backend, &cpus, KP_COUNT_ANYWHERE, -1, err);
}

static struct kp_count_backend *open_backend(const struct kp_count_plan *plan, bool uncore,
                                             struct kp_error *err)
{
    static const struct kp_count_backend_ops OPS = {read_sites, sweep, enable, finish,
                                                    free_backend};
    struct backend *backend = KP_NEW(struct backend);
    backend->base = (struct kp_count_backend){.ops = &OPS, .sweep_fd = -1};
    backend->plan = plan;
    backend->options.uncore = uncore;
    backend->changes = kp_alloc(plan->slots.count + 1, sizeof(struct kp_reading));
    if (uncore ? open_on_devices(backend, err) : open_on_target(backend, err))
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
