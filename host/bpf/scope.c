#include "bpf/scope.h"

#include "base/map.h"
#include "base/sysfs.h"
#include "bpf/kernel_offsets.h"
#include "bpf/linker.h"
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
    struct kp_bpf bpf; // without `by_survey`, it has only links
    int map;
    struct kp_scope_state *state;
    bool by_survey; // else the host's ids are the kernel's, and it sets the bits itself
};

static struct kp_scope_settings settings_of(const struct kp_target *target)
{
    static const enum kp_scope_kind KINDS[] = {
        [KP_TARGET_MACHINE] = KP_SCOPE_EVERYONE,
        [KP_TARGET_TASKS] = KP_SCOPE_TASKS,
        [KP_TARGET_CGROUPS] = KP_SCOPE_CGROUPS,
    };
    return (struct kp_scope_settings){
        .kind = KINDS[target->kind],
        .later_threads = kp_target_inherits(target),
        .later_processes = target->children,
        .cgroup_v2 = target->cgroups.count > 0 && target->cgroups.items[0].v2,
    };
}

static void configure(struct bpf_object *object, const void *target)
{
    struct kp_scope_settings settings = settings_of(target);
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

static bool make_map(struct kp_scope *scope, struct kp_error *err)
{
    if (scope->by_survey) {
        if (!kp_bpf_load(&scope->bpf, "scope", configure, scope->target, err))
            return false;
        scope->map = kp_bpf_map(&scope->bpf, "scope_map");
        return true;
    }
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
    scope->map = bpf_map_create(BPF_MAP_TYPE_ARRAY, "scope_map", sizeof(uint32_t),
                                sizeof(*scope->state), 1, &options);
    return scope->map >= 0 || kp_bpf_explain(err, errno, "load");
}

static bool attach_unrelocated(struct kp_scope *scope, const char *name, const char *tracepoint,
                               struct kp_error *err)
{
    struct kp_scope_settings settings = settings_of(scope->target);
    const struct kp_link_map maps[] = {
        {".rodata.settings", .constants = &settings},
        {"scope_map", .fd = scope->map},
        {0},
    };
    KP_CLEANUP(kp_linked_free) struct kp_linked linked = {0};
    if (!kp_bpf_link(&linked, "scope_tasks", name, maps, err))
        return false;
    struct kp_program kind = {.type = BPF_PROG_TYPE_RAW_TRACEPOINT, .name = name};
    KP_AUTO_CLOSE int program = kp_linked_load(&linked, kind, err);
    if (program < 0)
        return false;
    int link = bpf_raw_tracepoint_open(tracepoint, program);
    if (link < 0)
        return kp_bpf_explain(err, errno, "attach");
    KP_VEC_PUSH(&scope->bpf.links, link);
    return true;
}

static bool attach(struct kp_scope *scope, struct kp_error *err)
{
    if (!scope->by_survey) {
        scope->state->host_tgid = (__u32)getpid();
        return attach_unrelocated(scope, "on_fork", "sched_process_fork", err) &&
               attach_unrelocated(scope, "on_exec", "sched_process_exec", err);
    }
    return run(scope, "introduce", err) && kp_bpf_attach(&scope->bpf, "on_fork", err) &&
           kp_bpf_attach(&scope->bpf, "on_exec", err) &&
           (!scope->state->loses_threads || kp_bpf_attach(&scope->bpf, "on_move", err));
}

static bool start(struct kp_scope *scope, struct kp_error *err)
{
    const struct kp_target *target = scope->target;
    bool has_cgroups = target->kind == KP_TARGET_CGROUPS;
    scope->by_survey = has_cgroups || !kp_bpf_in_first_pid_namespace();
    if (!make_map(scope, err))
        return false;
    void *state =
        mmap(NULL, sizeof(*scope->state), PROT_READ | PROT_WRITE, MAP_SHARED, scope->map, 0);
    if (state == MAP_FAILED)
        return kp_fail_errno(err, errno, "cannot map a BPF program's variables");
    scope->state = state;
    scope->state->limits_cpus = target->cpus_given;
    scope->state->loses_threads = has_cgroups;
    _Static_assert(sizeof(scope->state->cpus) == sizeof(target->cpus), "a bit for each CPU");
    memcpy(scope->state->cpus, &target->cpus, sizeof(target->cpus));
    return kp_kernel_task_offsets(&scope->state->offsets, err) && attach(scope, err) &&
           mark_members(scope, err);
}

struct kp_scope *kp_scope_join(struct kp_target *target, struct kp_error *err)
{
    if (target->scope) {
        target->scope->references++;
        return target->scope;
    }
    struct kp_scope *scope = target->scope = KP_NEW(struct kp_scope);
    scope->references = 1;
    scope->map = -1;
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
    if (!scope->by_survey)
        kp_fd_close(&scope->map);
    kp_bpf_close(&scope->bpf);
    scope->target->scope = NULL;
    kp_target_release(scope->target);
    free(scope);
}

static void excuse_caller(void *context)
{
    struct kp_scope *scope = context;
    if (scope->by_survey)
        kp_bpf_run(kp_bpf_program(&scope->bpf, "introduce"), -1);
    else
        mark(scope, gettid(), false);
}

void kp_scope_excuse_collector(struct kp_scope *scope)
{
    kp_collector_call(excuse_caller, scope);
}

int kp_scope_map(const struct kp_scope *scope)
{
    return scope->map;
}

const struct kp_scope_state *kp_scope_state(const struct kp_scope *scope)
{
    return scope->state;
}
