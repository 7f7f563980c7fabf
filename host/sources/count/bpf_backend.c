#include "sources/count/bpf_backend.h"

#include "base/map.h"
#include "bpf/object.h"
#include "programs/count.h"
#include "sources/count/ledger.h"
#include "sources/count/set.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>

enum {
    // Each read walks all of the map's buckets.
    MAX_ACCOUNTS = 32768,
    MAX_ACCOUNTS_BY_CPU = 131072,
    // By then a process that never stops forking has only children that the kernel told us of.
    MAX_SEEDING_ROUNDS = 8,
};

struct backend {
    struct kp_count_backend base;
    const struct kp_count_plan *plan;
    struct kp_bpf bpf;
    int flush;
    volatile struct kp_bpf_count_status *status;
    KP_VEC(struct kp_counter_set) sets;
    struct kp_ledger *ledger;
};

static struct backend *unwrap(struct kp_count_backend *base)
{
    return KP_CONTAINER(base, struct backend, base);
}

// A CPU that has gone offline has nothing to flush.
static bool flush(const struct backend *backend)
{
    bool ok = true;
    KP_CPUSET_EACH (cpu, &backend->plan->cpus)
        ok &= kp_bpf_run(backend->flush, cpu) || errno == ENXIO;
    return ok;
}

static void read_accounts(struct kp_count_backend *base, struct kp_tally *tally)
{
    struct backend *backend = unwrap(base);
    flush(backend);
    kp_ledger_read(backend->ledger, true, tally);
    base->lost = backend->status->lost;
}

static void sweep(struct kp_count_backend *base, struct kp_tally *tally)
{
    kp_ledger_read(unwrap(base)->ledger, false, tally);
}

static void enable(struct kp_count_backend *base, bool on)
{
    struct backend *backend = unwrap(base);
    backend->status->running = on;
    KP_VEC_EACH (set, &backend->sets)
        kp_counter_set_enable(set, backend->plan, on);
}

static void free_backend(struct kp_count_backend *base)
{
    struct backend *backend = unwrap(base);
    kp_ledger_free(backend->ledger);
    if (backend->status)
        munmap((void *)backend->status, sizeof(*backend->status));
    kp_bpf_close(&backend->bpf);
    KP_VEC_EACH (set, &backend->sets)
        kp_counter_set_close(set);
    KP_VEC_FREE(&backend->sets);
    free(backend);
}

static bool is_the_switch(const struct kp_count_plan *plan, const struct kp_count_slot *slot)
{
    const char *tracepoint = plan->counted.items[slot->counted].event->tracepoint;
    return kp_perf_is_switch(&slot->attr, tracepoint);
}

static enum kp_bpf_scope scope_of(const struct kp_target *target)
{
    if (target->kind != KP_TARGET_TASKS)
        return target->kind == KP_TARGET_CGROUPS ? KP_BPF_CGROUPS : KP_BPF_EVERYONE;
    return target->roots.count > 0 && target->roots.items[0].tid ? KP_BPF_THREADS
                                                                 : KP_BPF_PROCESSES;
}

static const char *choose_object(const struct kp_count_plan *plan)
{
    bool only_tasks = plan->target->kind == KP_TARGET_TASKS && !(plan->per & KP_PER_CGROUP) &&
                      kp_bpf_in_first_pid_namespace();
    return only_tasks ? "count_tasks" : "count";
}

static bool uses_cgroup_v2(const struct kp_count_plan *plan)
{
    if (plan->target->cgroups.count > 0)
        return plan->target->cgroups.items[0].v2;
    struct kp_cgroup root = {.v2 = true};
    if (plan->per & KP_PER_CGROUP && kp_cgroup_open(&root, "", &(struct kp_error){0}))
        kp_cgroup_close(&root);
    return root.v2;
}

static struct kp_bpf_count_settings choose_settings(const struct kp_count_plan *plan)
{
    struct kp_bpf_count_settings settings = {
        .slot_count = (__u32)plan->slots.count,
        .scope = scope_of(plan->target),
        .later_threads = kp_target_inherits(plan->target),
        .later_processes = plan->target->children,
        .by_thread = (plan->per & KP_PER_ANY_TASK) != 0,
        .by_cpu = (plan->per & KP_PER_ANY_CPU) != 0,
        .by_cgroup = (plan->per & KP_PER_CGROUP) != 0,
        .cgroup_v2 = uses_cgroup_v2(plan),
        .process_names = !(plan->per & KP_PER_THREAD),
    };
    for (size_t i = 0; i < plan->slots.count; i++) {
        // A group that takes turns is scaled as a whole, this member too.
        if (is_the_switch(plan, &plan->slots.items[i]) && !plan->slots.items[i].multiplexed)
            settings.switch_slots |= UINT64_C(1) << i;
        // Each kind of core is scaled by itself.
        KP_CPUSET_EACH (cpu, &plan->cpus)
            settings.by_cpu |=
                !kp_count_slot_is_uncore(plan, i) && !kp_count_slot_runs_on(plan, i, cpu);
    }
    return settings;
}

static void configure(struct bpf_object *object, const void *context)
{
    const struct kp_count_plan *plan = context;
    struct kp_bpf_count_settings settings = choose_settings(plan);
    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.settings"), &settings,
                               sizeof(settings));
    struct kp_bpf_count_status status = {.waiting = plan->target->held};
    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".data.status"), &status,
                               sizeof(status));

    __u32 cpus = (__u32)libbpf_num_possible_cpus();
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "counters"),
                             cpus * settings.slot_count);
    struct bpf_map *accounts = bpf_object__find_map_by_name(object, "accounts");
    bpf_map__set_value_size(accounts, (__u32)kp_ledger_account_size(plan));
    __u32 most = settings.by_cgroup || settings.by_cpu ? MAX_ACCOUNTS_BY_CPU : MAX_ACCOUNTS;
    bpf_map__set_max_entries(accounts, settings.by_thread || settings.by_cgroup ? most : cpus);

    bool tasks = plan->target->kind == KP_TARGET_TASKS;
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "on_fork"), tasks);
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "on_exit"), tasks);
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "on_exec"),
                              plan->target->held);
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "on_move"),
                              settings.by_cgroup || settings.scope == KP_BPF_CGROUPS);
}

static bool attach(struct kp_bpf *bpf, struct kp_error *err)
{
    return kp_bpf_attach(bpf, "on_exit", err) && kp_bpf_attach(bpf, "on_fork", err) &&
           kp_bpf_attach(bpf, "on_exec", err) && kp_bpf_attach(bpf, "on_move", err) &&
           kp_bpf_attach(bpf, "on_switch", err) &&
           (kp_bpf_attach(bpf, "on_resume", err) || err->errnum == ENOENT);
}

static bool open_counters(struct backend *backend, struct kp_error *err)
{
    const struct kp_count_plan *plan = backend->plan;
    int map = kp_bpf_map(&backend->bpf, "counters");
    KP_CPUSET_EACH (cpu, &plan->cpus) {
        struct kp_counter_set set = {0};
        if (!kp_counter_set_open(&set, plan, (struct kp_perf_site){-1, cpu, -1},
                                 (struct kp_counter_options){0}, err))
            return false;
        KP_VEC_PUSH(&backend->sets, set);
        for (size_t i = 0; i < plan->slots.count; i++) {
            __u32 index = (__u32)((size_t)cpu * plan->slots.count + i);
            if (set.fds[i] >= 0 && bpf_map_update_elem(map, &index, &set.fds[i], BPF_ANY) != 0)
                return kp_fail_errno(err, errno, "cannot read \"%s\" from BPF",
                                     plan->counted.items[plan->slots.items[i].counted].event->name);
        }
    }
    return true;
}

struct seeding {
    int map;
    struct kp_map planted;
    int errnum;
};

static void plant(struct seeding *seeding, uint64_t id)
{
    if (kp_map_put(&seeding->planted, id)->number++ == 0 &&
        bpf_map_update_elem(seeding->map, &id, &(__u8){1}, BPF_ANY) != 0)
        seeding->errnum = errno;
}

static bool plant_named(struct seeding *seeding, const struct kp_target *target,
                        struct kp_error *err)
{
    KP_VEC_EACH (cgroup, &target->cgroups)
        plant(seeding, kp_cgroup_id(cgroup));
    KP_VEC_EACH (root, &target->roots) {
        if (!root->tid && poll(&(struct pollfd){root->pidfd, POLLIN, 0}, 1, 0) <= 0)
            plant(seeding, (uint64_t)root->pid);
    }
    kp_tasks threads = {0};
    bool ok = scope_of(target) != KP_BPF_THREADS || kp_target_threads(target, &threads, err);
    KP_VEC_EACH (thread, &threads)
        plant(seeding, (uint64_t)thread->tid);
    KP_VEC_FREE(&threads);
    return ok;
}

// The program sees the forks of a process once it is planted, so a list that is made afterwards
// and has nothing new is complete.
static bool plant_seeds(const struct backend *backend, struct kp_error *err)
{
    const struct kp_target *target = backend->plan->target;
    struct seeding seeding = {.map = kp_bpf_map(&backend->bpf, "seeds")};
    bool has_family = scope_of(target) == KP_BPF_PROCESSES && target->children && !target->held;
    bool ok = plant_named(&seeding, target, err);
    for (size_t round = 0, known = SIZE_MAX; ok && known != seeding.planted.count; round++) {
        known = seeding.planted.count;
        if (!kp_bpf_run(kp_bpf_program(&backend->bpf, "introduce"), -1))
            seeding.errnum = errno;
        kp_pids pids = {0};
        ok = !has_family || round == MAX_SEEDING_ROUNDS || kp_target_processes(target, &pids, err);
        KP_VEC_EACH (pid, &pids)
            plant(&seeding, (uint64_t)*pid);
        KP_VEC_FREE(&pids);
    }
    kp_map_free(&seeding.planted);
    return ok && (!seeding.errnum ||
                  kp_fail_errno(err, seeding.errnum, "cannot tell the BPF program of the target"));
}

static bool start(struct backend *backend, struct kp_error *err)
{
    if (backend->plan->slots.count > KP_BPF_MAX_SLOTS) {
        kp_fail(err, KP_ERROR_UNSUPPORTED, "the BPF backend counts at most %d events, not %zu",
                KP_BPF_MAX_SLOTS, backend->plan->slots.count);
        return kp_error_advise(err, "use the perf backend, or several sources");
    }
    if (!kp_bpf_load(&backend->bpf, choose_object(backend->plan), configure, backend->plan, err) ||
        !attach(&backend->bpf, err))
        return false;

    void *status = mmap(NULL, sizeof(*backend->status), PROT_READ | PROT_WRITE, MAP_SHARED,
                        kp_bpf_map(&backend->bpf, ".data.status"), 0);
    if (status == MAP_FAILED)
        return kp_fail_errno(err, errno, "cannot map a BPF program's variables");
    backend->status = status;
    backend->flush = kp_bpf_program(&backend->bpf, "on_switch");
    backend->ledger = kp_ledger_new(backend->plan, kp_bpf_map(&backend->bpf, "accounts"));
    return open_counters(backend, err) && plant_seeds(backend, err) &&
           (flush(backend) || kp_fail_errno(err, errno, "cannot run a BPF program"));
}

struct kp_count_backend *kp_count_bpf_open(const struct kp_count_plan *plan, struct kp_error *err)
{
    static const struct kp_count_backend_ops OPS = {read_accounts, sweep, enable, NULL,
                                                    free_backend};
    struct backend *backend = KP_NEW(struct backend);
    backend->base = (struct kp_count_backend){
        .ops = &OPS, .sweeps = plan->per & KP_PER_ANY_TASK, .sweep_fd = -1};
    backend->plan = plan;
    if (start(backend, err))
        return &backend->base;
    free_backend(&backend->base);
    return NULL;
}
