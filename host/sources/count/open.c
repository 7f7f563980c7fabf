#include "sources/count/open.h"

#include "base/clock.h"
#include "perf/open.h"
#include "resolve/resolver.h"
#include "sources/count/bpf_backend.h"

#include <sys/stat.h>

enum {
    // From about here on, opening a descriptor for each takes longer than loading the program.
    MANY_DESCRIPTORS = 256,
    MANY_CGROUPS = 4,
};

// The perf backend hears only the ids of threads.
struct name_finder {
    struct kp_thread_name_finder base;
    const struct kp_count_plan *plan;
    struct kp_resolver resolver;
};

static void name_threads(struct kp_thread_name_finder *base, struct kp_chunk *rows, bool peeked)
{
    struct name_finder *finder = KP_CONTAINER(base, struct name_finder, base);
    kp_resolver_update(&finder->resolver);
    uint64_t now_ns = kp_now_ns();
    for (struct kp_count_row *row = NULL; (row = kp_count_row_next(rows, finder->plan, row));) {
        pid_t tid = finder->plan->per & KP_PER_THREAD ? row->key.tid : row->key.pid;
        uint64_t end_ns = finder->plan->every_ns ? row->time_ns + row->duration_ns : now_ns;
        if (!finder->resolver.model)
            kp_count_read_name(finder->plan, row->key.pid, tid, row->comm);
        else if (tid > 0)
            memcpy(row->comm,
                   kp_model_thread(finder->resolver.model, row->key.pid, tid, end_ns)->comm,
                   KP_COMM_SIZE);
        if (!peeked)
            kp_resolver_forget_before(&finder->resolver, row->time_ns);
    }
}

static void free_finder(struct kp_thread_name_finder *base)
{
    struct name_finder *finder = KP_CONTAINER(base, struct name_finder, base);
    kp_resolver_close(&finder->resolver);
    free(finder);
}

static size_t count_threads(const struct kp_target *target)
{
    size_t count = 0;
    KP_VEC_EACH (root, &target->roots) {
        // A directory has a link for each directory in it, and two more.
        KP_AUTO_FREE char *path = kp_format("/proc/%d/task", root->pid);
        struct stat directory;
        count += !root->tid && stat(path, &directory) == 0 ? KP_MAX(directory.st_nlink, 3) - 2 : 1;
    }
    return count;
}

static struct kp_thread_name_finder *open_finder(const struct kp_count_plan *plan,
                                                 bool with_sideband)
{
    struct name_finder *finder = KP_NEW(struct name_finder);
    finder->base = (struct kp_thread_name_finder){name_threads, free_finder};
    finder->plan = plan;
    // The sideband takes a descriptor for each thread on each CPU. Without it, a thread that has
    // gone keeps the name that it had at the start.
    size_t descriptors = count_threads(plan->target) * (size_t)kp_cpuset_count(&plan->cpus);
    if (with_sideband || plan->target->held || descriptors < MANY_DESCRIPTORS)
        kp_resolver_follow(&finder->resolver, plan->target, KP_FOLLOW_THREADS, NULL,
                           &(struct kp_error){0});
    return &finder->base;
}

static bool needs_bpf(const struct kp_count_plan *plan)
{
    return (plan->per & KP_PER_ANY_TASK && plan->target->kind != KP_TARGET_TASKS) ||
           (plan->per & KP_PER_CGROUP && plan->target->kind != KP_TARGET_CGROUPS);
}

// A level is no sum of turns, and a breakpoint's address means nothing in other processes.
static bool suits_bpf(const struct kp_count_plan *plan)
{
    KP_VEC_EACH (slot, &plan->slots) {
        if (!slot->encoding->uncore && (plan->counted.items[slot->counted].event->snapshot ||
                                        slot->attr.type == PERF_TYPE_BREAKPOINT))
            return false;
    }
    return true;
}

static bool bpf_is_better(const struct kp_count_plan *plan)
{
    const struct kp_target *target = plan->target;
    if (needs_bpf(plan) || kp_count_plan_privileged(plan, KP_INHERIT_IF_NEEDED))
        return true;
    if (!suits_bpf(plan))
        return false;
    if (target->kind == KP_TARGET_TASKS && kp_target_inherits(target) && !target->children &&
        !kp_perf_has_inherit_thread())
        return true;
    bool by_cpu = target->cpus_given || plan->per & KP_PER_ANY_CPU;
    size_t each = plan->slots.count * (by_cpu ? (size_t)kp_cpuset_count(&plan->cpus) : 1);
    return plan->per & KP_PER_ANY_TASK || target->cgroups.count >= MANY_CGROUPS ||
           (!target->held && count_threads(target) * each >= MANY_DESCRIPTORS);
}

static bool counts_the_target(const struct kp_count_plan *plan)
{
    for (size_t i = 0; i < plan->slots.count; i++) {
        if (!kp_count_slot_is_uncore(plan, i))
            return true;
    }
    return false;
}

struct kp_source *kp_count_open(struct kp_count_plan *plan, enum kp_count_method *method,
                                struct kp_error *err)
{
    bool chosen = *method != KP_COUNT_BEST;
    bool tries_bpf = chosen ? *method == KP_COUNT_BPF : bpf_is_better(plan);
    *method = KP_COUNT_PERF;
    if (!counts_the_target(plan))
        return kp_count_source_open(plan, NULL, NULL, err);

    struct kp_count_backend *backend = tries_bpf ? kp_count_bpf_open(plan, err) : NULL;
    if (backend) {
        *method = KP_COUNT_BPF;
        return kp_count_source_open(plan, backend, NULL, err);
    }
    if (!tries_bpf || (!chosen && !needs_bpf(plan))) {
        *err = (struct kp_error){0};
        backend = kp_count_perf_open(plan, err);
    }
    // The target starts threads too fast for descriptors to be sure of them all.
    if (backend && backend->uncertain && !chosen && !tries_bpf && suits_bpf(plan)) {
        struct kp_count_backend *sure = kp_count_bpf_open(plan, &(struct kp_error){0});
        if (sure) {
            backend->ops->free(backend);
            *method = KP_COUNT_BPF;
            return kp_count_source_open(plan, sure, NULL, err);
        }
    }
    if (backend) {
        bool has_names = plan->per & KP_PER_ANY_TASK;
        return kp_count_source_open(plan, backend,
                                    has_names ? open_finder(plan, backend->sweeps) : NULL, err);
    }
    kp_count_plan_free(plan);
    return NULL;
}
