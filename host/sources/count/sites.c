#include "sources/count/sites.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "perf/events/topology.h"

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

void kp_count_site_anchor(struct kp_count_site *site)
{
    struct perf_event_attr idle = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = true,
                                   .exclude_kernel = true};
    if (site->anchor < 0)
        site->anchor = kp_perf_open(&idle, (struct kp_perf_site){site->origin.tid, -1, -1}, -1);
}

size_t kp_count_sites_missed(const struct kp_perf_backend *backend, bool processes,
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

void kp_count_sites_close(struct kp_perf_backend *backend)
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

// A thread that has gone is no error.
static bool add_site(struct kp_perf_backend *backend, struct kp_count_origin origin, int cgroup_fd,
                     struct kp_error *err)
{
    struct kp_perf_site where = {origin.tid, origin.cpu, cgroup_fd};
    struct kp_count_site site = {.origin = origin, .anchor = -1};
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
            kp_count_site_anchor(&site);
    }
    KP_VEC_PUSH(&backend->sites, site);
    return true;
}

static bool add_on_cpus(struct kp_perf_backend *backend, const struct kp_cpuset *cpus,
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

static bool add_threads(struct kp_perf_backend *backend, const kp_tasks *threads,
                        struct kp_error *err)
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
static bool attach(struct kp_perf_backend *backend, struct kp_error *err)
{
    const struct kp_target *target = backend->plan->target;
    uint64_t deadline_ns = kp_now_ns() + ATTACH_PATIENCE_MS * KP_NS_PER_MS;
    bool ok = true;
    do {
        kp_count_sites_close(backend);
        kp_tasks threads = {0};
        ok = kp_target_threads(target, &threads, err) && add_threads(backend, &threads, err);
        KP_VEC_FREE(&threads);
        if (ok && !target->held)
            backend->base.uncertain =
                kp_count_sites_missed(backend, false, &(struct kp_task_id){0});
    } while (ok && backend->base.uncertain && kp_now_ns() < deadline_ns);
    return ok;
}

static bool open_on_tasks(struct kp_perf_backend *backend, struct kp_error *err)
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

static bool open_on_target(struct kp_perf_backend *backend, struct kp_error *err)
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
static bool open_on_devices(struct kp_perf_backend *backend, struct kp_error *err)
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

bool kp_count_sites_open(struct kp_perf_backend *backend, struct kp_error *err)
{
    return backend->options.uncore ? open_on_devices(backend, err) : open_on_target(backend, err);
}
