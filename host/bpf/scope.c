#include "bpf/scope.h"

#include "base/map.h"
#include "bpf/object.h"
#include "collect/collector.h"
#include "programs/scope.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    // By then a process that never stops starting threads has only those that the kernel told of.
    MAX_SEEDING_ROUNDS = 8,
};

struct kp_scope {
    unsigned references;
    struct kp_target *target;
    struct kp_bpf bpf;
    struct kp_scope_state *state;
    bool by_survey; // else the host's ids are the kernel's, and it sets the bits itself
};

static void configure(struct bpf_object *object, const void *context)
{
    static const enum kp_scope_kind KINDS[] = {
        [KP_TARGET_MACHINE] = KP_SCOPE_EVERYONE,
        [KP_TARGET_TASKS] = KP_SCOPE_TASKS,
        [KP_TARGET_CGROUPS] = KP_SCOPE_CGROUPS,
    };
    const struct kp_target *target = context;
    struct kp_scope_settings settings = {
        .kind = KINDS[target->kind],
        .later_threads = kp_target_inherits(target),
        .later_processes = target->children,
        .cgroup_v2 = target->cgroups.count > 0 && target->cgroups.items[0].v2,
    };
    bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata.settings"), &settings,
                               sizeof(settings));
}

static bool run(const struct kp_scope *scope, const char *program, struct kp_error *err)
{
    return kp_bpf_run(kp_bpf_program(&scope->bpf, program), -1) ||
           kp_bpf_explain(err, errno, "run");
}

static bool plant(const struct kp_scope *scope, uint64_t id, struct kp_error *err)
{
    return bpf_map_update_elem(kp_bpf_map(&scope->bpf, "seeds"), &id, &(__u8){1}, BPF_ANY) == 0 ||
           kp_fail_errno(err, errno, "cannot tell a BPF program of the target");
}

static void mark(struct kp_scope *scope, pid_t tid, bool belongs)
{
    __u64 bit = UINT64_C(1) << tid % 64;
    if (belongs)
        __atomic_fetch_or(&scope->state->threads[tid / 64], bit, __ATOMIC_SEQ_CST);
    else
        __atomic_fetch_and(&scope->state->threads[tid / 64], ~bit, __ATOMIC_SEQ_CST);
}

// The program sees what a thread starts once it is marked, so a list that is made afterwards and
// has nothing new is complete.
static bool mark_threads(struct kp_scope *scope, struct kp_error *err)
{
    struct kp_map marked = {0};
    bool ok = true;
    size_t known = SIZE_MAX;
    for (int round = 0; ok && known != marked.count && round < MAX_SEEDING_ROUNDS; round++) {
        known = marked.count;
        kp_tasks threads = {0};
        ok = kp_target_threads(scope->target, &threads, err);
        KP_VEC_EACH (thread, &threads) {
            if (kp_map_put(&marked, (uint64_t)thread->tid)->number++ > 0)
                continue;
            if (scope->by_survey)
                ok = ok && plant(scope, (uint64_t)thread->tid, err);
            else
                mark(scope, thread->tid, true);
        }
        KP_VEC_FREE(&threads);
        ok = ok && (!scope->by_survey || known == marked.count || run(scope, "survey", err));
    }
    kp_map_free(&marked);
    return ok;
}

static void excuse_host(struct kp_scope *scope)
{
    kp_pids tids = {0};
    kp_procfs_threads(getpid(), &tids);
    KP_VEC_EACH (tid, &tids)
        mark(scope, *tid, false);
    KP_VEC_FREE(&tids);
}

static bool mark_members(struct kp_scope *scope, struct kp_error *err)
{
    const struct kp_target *target = scope->target;
    if (target->held) {
        scope->state->awaited_pid = (__u32)target->roots.items[0].pid;
        return true;
    }
    if (target->kind == KP_TARGET_TASKS)
        return mark_threads(scope, err);
    if (target->kind == KP_TARGET_MACHINE)
        memset(scope->state->threads, 0xff, sizeof(scope->state->threads));
    KP_VEC_EACH (cgroup, &target->cgroups) {
        if (!plant(scope, kp_cgroup_id(cgroup), err))
            return false;
    }
    if (scope->by_survey)
        return run(scope, "survey", err);
    excuse_host(scope);
    return true;
}

static bool start(struct kp_scope *scope, struct kp_error *err)
{
    const struct kp_target *target = scope->target;
    bool has_cgroups = target->kind == KP_TARGET_CGROUPS;
    scope->by_survey = has_cgroups || !kp_bpf_in_first_pid_namespace();
    if (!kp_bpf_load(&scope->bpf, scope->by_survey ? "scope" : "scope_tasks", configure, target,
                     err))
        return false;
    void *state = mmap(NULL, sizeof(*scope->state), PROT_READ | PROT_WRITE, MAP_SHARED,
                       kp_scope_map(scope), 0);
    if (state == MAP_FAILED)
        return kp_fail_errno(err, errno, "cannot map a BPF program's variables");
    scope->state = state;
    scope->state->limits_cpus = target->cpus_given;
    scope->state->loses_threads = has_cgroups;
    _Static_assert(sizeof(scope->state->cpus) == sizeof(target->cpus), "a bit for each CPU");
    memcpy(scope->state->cpus, &target->cpus, sizeof(target->cpus));

    return run(scope, "introduce", err) && kp_bpf_attach(&scope->bpf, "on_fork", err) &&
           kp_bpf_attach(&scope->bpf, "on_exec", err) &&
           (!has_cgroups || kp_bpf_attach(&scope->bpf, "on_move", err)) && mark_members(scope, err);
}

struct kp_scope *kp_scope_join(struct kp_target *target, struct kp_error *err)
{
    if (target->scope) {
        target->scope->references++;
        return target->scope;
    }
    struct kp_scope *scope = target->scope = KP_NEW(struct kp_scope);
    scope->references = 1;
    scope->target = kp_target_retain(target);
    if (start(scope, err))
        return scope;
    kp_scope_leave(scope);
    return NULL;
}

void kp_scope_leave(struct kp_scope *scope)
{
    if (!scope || --scope->references > 0)
        return;
    if (scope->state)
        munmap(scope->state, sizeof(*scope->state));
    kp_bpf_close(&scope->bpf);
    scope->target->scope = NULL;
    kp_target_release(scope->target);
    free(scope);
}

static void excuse_caller(void *program)
{
    kp_bpf_run(*(int *)program, -1);
}

void kp_scope_excuse_collector(struct kp_scope *scope)
{
    kp_collector_call(excuse_caller, &(int){kp_bpf_program(&scope->bpf, "introduce")});
}

int kp_scope_map(const struct kp_scope *scope)
{
    return kp_bpf_map(&scope->bpf, "scope_map");
}

const struct kp_scope_state *kp_scope_state(const struct kp_scope *scope)
{
    return scope->state;
}
