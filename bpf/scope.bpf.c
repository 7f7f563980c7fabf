// Keeps a target's bit for each thread right, as threads start, exec and move between cgroups.
// An exit needs no program: the bit is set anew when the id is next given out.
#include "kernel.h"
#include "library.h"

#define MAX_CGROUP_DEPTH 32

char program_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct kp_scope_settings settings SEC(".rodata.settings");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct kp_scope_state));
} scope_map SEC(".maps");

static __always_inline struct kp_scope_state *the_scope(void)
{
    __u32 only = 0;
    return bpf_map_lookup_elem(&scope_map, &only);
}

static __always_inline void mark(struct kp_scope_state *scope, __u64 tid, bool belongs)
{
    __u64 *word = &scope->threads[tid / 64 % (KP_SCOPE_MAX_TIDS / 64)];
    __u64 bit = 1ull << tid % 64;
#if KP_BASELINE
    // Adding is all there is. If another sets the same bit meanwhile, the carry is taken back.
    __u64 wanted = belongs ? bit : 0, change = belongs ? bit : -bit;
    for (int attempt = 0; attempt < 3 && (*(volatile __u64 *)word & bit) != wanted; attempt++) {
        __sync_fetch_and_add(word, change);
        if ((*(volatile __u64 *)word & bit) != wanted)
            __sync_fetch_and_add(word, -change);
    }
#else
    if (belongs)
        __sync_fetch_and_or(word, bit);
    else
        __sync_fetch_and_and(word, ~bit);
#endif
}

#if !TASKS_ONLY
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 65536);
    __type(key, __u64);
    __type(value, __u8);
} seeds SEC(".maps");

static __always_inline bool is_in_cgroups(struct task_struct *task)
{
    struct cgroup_subsys_state *group = cgroup_of(task, settings.cgroup_v2);
    for (int depth = 0; group && depth < MAX_CGROUP_DEPTH; depth++) {
        __u64 id = cgroup_id_of(group);
        if (bpf_map_lookup_elem(&seeds, &id))
            return true;
        group = BPF_CORE_READ(group, parent);
    }
    return false;
}
#endif

// Needs no relocation, and so neither does the build with TASKS_ONLY.
#define TASK_FIELD(type, task, name) KP_PEEK(type, task, scope->offsets.name)

// For a target that is not of tasks.
static __always_inline bool is_covered(const struct kp_scope_state *scope, struct task_struct *task)
{
#if !TASKS_ONLY
    if (settings.kind == KP_SCOPE_CGROUPS && !is_in_cgroups(task))
        return false;
#endif
    return TASK_FIELD(__u32, task, tgid) != scope->host_tgid;
}

#if !TASKS_ONLY
// The host runs this first of all, and again in any later thread that is not to belong.
SEC("raw_tp")
int introduce(void)
{
    struct kp_scope_state *scope = the_scope();
    if (!scope)
        return 0;
    mark(scope, (__u32)bpf_get_current_pid_tgid(), false);
    struct pid_view view = pid_view_of((void *)bpf_get_current_task());
    scope->host_level = view.level;
    scope->host_ns = view.ns;
    scope->host_tgid = bpf_get_current_pid_tgid() >> 32;
    scope->offsets.group_leader = bpf_core_field_offset(struct task_struct, group_leader);
    scope->offsets.thread_pid = bpf_core_field_offset(struct task_struct, thread_pid);
    scope->offsets.level = bpf_core_field_offset(struct pid, level);
    scope->offsets.upid = (__u64)upid_at(0, view.level);
    scope->offsets.nr = bpf_core_field_offset(struct upid, nr);
    scope->offsets.ns = bpf_core_field_offset(struct upid, ns);
    return 0;
}
#endif

SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *event)
{
    struct task_struct *child = (void *)event->args[1];
    struct kp_scope_state *scope = the_scope();
    if (!scope)
        return 0;
    __u64 parent = bpf_get_current_pid_tgid();
    bool is_thread = TASK_FIELD(__u32, child, tgid) == parent >> 32;
    bool belongs = settings.kind != KP_SCOPE_TASKS
                       ? is_covered(scope, child)
                       : kp_scope_has(scope, (__u32)parent) &&
                             (is_thread ? settings.later_threads : settings.later_processes);
    mark(scope, TASK_FIELD(__u32, child, pid), belongs);
    return 0;
}

// A thread that execs takes over the id of its process.
SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *event)
{
    struct kp_scope_state *scope = the_scope();
    if (!scope)
        return 0;
    __u64 ids = TASKS_ONLY ? bpf_get_current_pid_tgid() : kp_current_ids(scope);
    bool awaited = scope->awaited_pid && ids >> 32 == scope->awaited_pid;
    if (awaited)
        scope->awaited_pid = 0;
    bool belongs = awaited || kp_scope_has(scope, (__u32)event->args[1]);
    mark(scope, (__u32)bpf_get_current_pid_tgid(), belongs);
    struct task_struct *task = (void *)event->args[0];
    if (belongs && scope->offsets.perf_context && !TASK_FIELD(void *, task, perf_context))
        scope->bare_execs++;
    return 0;
}

#if !TASKS_ONLY
// The kernel's lists of tasks are circular. A step visits the task at a link, and gives the next
// link, or 0 if that is `end`. TOUR defines a function that takes all the steps from a link on.
#if KP_BASELINE
// A global function is verified once, so loops that are nested through such functions can be long.
#define REPEAT(name, step)                           \
    __noinline __u64 name(__u64 at, __u64 end)       \
    {                                                \
        for (int turn = 0; at && turn < 512; turn++) \
            at = step(at, end);                      \
        return at;                                   \
    }
#define STEP __noinline __u64
#define TOUR(name, step) REPEAT(name##_leg, step) REPEAT(name, name##_leg)
#else
#define STEP static __always_inline __u64
#define TOUR(name, step)                                                   \
    static long name##_turn(__u32 index, __u64 *links)                     \
    {                                                                      \
        KP_BLUR(links[0]);                                                 \
        return !links[0] || !(links[0] = step(links[0], links[1]));        \
    }                                                                      \
    static __always_inline void name(__u64 at, __u64 end)                  \
    {                                                                      \
        bpf_loop(KP_SCOPE_MAX_TIDS, name##_turn, ((__u64[]){at, end}), 0); \
    }
#endif

static __always_inline __u64 next_link(__u64 at, __u64 end)
{
    __u64 next = KP_PEEK(__u64, at, 0);
    return next == end ? 0 : next;
}

STEP visit_thread(__u64 at, __u64 end)
{
    struct kp_scope_state *scope = the_scope();
    if (!scope)
        return 0;
    struct task_struct *task = (void *)at - bpf_core_field_offset(struct task_struct, thread_node);
    __u64 tid = (__u32)kp_task_ids(scope, task);
    if (settings.kind != KP_SCOPE_TASKS)
        mark(scope, (__u32)BPF_CORE_READ(task, pid), is_covered(scope, task));
    else if (bpf_map_delete_elem(&seeds, &tid) == 0)
        mark(scope, (__u32)BPF_CORE_READ(task, pid), true);
    return next_link(at, end);
}

TOUR(visit_threads, visit_thread)

static __always_inline void review_process(struct task_struct *task)
{
    __u64 head = (__u64)BPF_CORE_READ(task, signal) +
                 bpf_core_field_offset(struct signal_struct, thread_head);
    visit_threads(next_link(head, head), head);
}

STEP visit_process(__u64 at, __u64 end)
{
    review_process((void *)at - bpf_core_field_offset(struct task_struct, tasks));
    return next_link(at, end);
}

TOUR(visit_processes, visit_process)

// The host runs this when it has added seeds.
SEC("raw_tp")
int survey(void)
{
    struct task_struct *host = (void *)bpf_get_current_task();
    __u64 first =
        (__u64)BPF_CORE_READ(host, group_leader) + bpf_core_field_offset(struct task_struct, tasks);
    visit_processes(first, first);
    return 0;
}

SEC("raw_tp/cgroup_attach_task")
int on_move(struct bpf_raw_tracepoint_args *event)
{
    review_process((void *)event->args[2]);
    return 0;
}
#endif
