// A row for each stretch that a thread spends off its CPU.
//
// A user stack can be read only while its thread runs. Where the scheduler has a tracepoint on its
// way out, it is taken there, and only for a wait that is long enough. Elsewhere it is taken as
// each wait begins.
#include "stack_sides.h"
#include "waker.h"

#include <bpf/bpf_tracing.h>

#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400

struct task_struct___offcpu {
    unsigned int on_cpu; // libbpf can narrow only what is unsigned
    unsigned long nvcsw;
    unsigned long nivcsw;
} __attribute__((preserve_access_index));

typedef void (*btf_trace_sched_exit_tp)(void *, bool);

const volatile bool kernel_stack;

enum state {
    RUNNABLE,
    SLEEPING,
    UNINTERRUPTIBLE,
    STOPPED,
    IDLE
};

struct offcpu_row {
    struct kp_row head;
    __u64 blocked;
    __u64 runqueue;
    __u32 state;
    __u32 waker_pid;
    __u32 waker_tid;
    char waker_comm[16];
    __u32 cpu;
    __u32 preemptor_pid;
    __u32 preemptor_tid;
    char preemptor_comm[16];
};

KP_ROW_TYPE(struct offcpu_row);

struct thread {
    __u64 began_ns; // of its wait, or 0 while it runs
    __u64 stack;
    __u64 switches; // the kernel's count of them as its last wait began
    __u64 woken_ns;
    __u64 goroutine;
    struct waker waker;
    struct waker preemptor; // without a name if there is none
    __u32 state;
    __u16 cpu;
    bool has_left_cpu; // else `cpu` is only where the wait was noticed
    bool presumed;     // it was found waiting, and may have been resuming at that very moment
};

// By address. Unlike task storage, this can grow while the scheduler holds its locks.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 131072);
    __type(key, __u64);
    __type(value, struct thread);
} threads SEC(".maps");

// A copy, since older verifiers forget the type of a pointer that a helper has read.
#define KEY_OF(task) (&(__u64){(__u64)(task)})

static __always_inline bool sees_resumption(void)
{
    return !KP_BASELINE && bpf_core_type_exists(btf_trace_sched_exit_tp);
}

static __always_inline __u64 switches_of(struct task_struct *task)
{
    struct task_struct___offcpu *counts = (void *)task;
    return BPF_CORE_READ(counts, nvcsw) + BPF_CORE_READ(counts, nivcsw);
}

static __always_inline enum state classify(__u32 state)
{
    if (state == 0 || state & TASK_WAKING)
        return RUNNABLE;
    if (state & TASK_INTERRUPTIBLE)
        return SLEEPING;
    if (state & TASK_NOLOAD)
        return IDLE;
    return state & TASK_UNINTERRUPTIBLE ? UNINTERRUPTIBLE : STOPPED;
}

static __always_inline bool is_member(const struct kp_tracer *tracer, struct task_struct *task)
{
    return task->pid != 0 && kp_scope_has(tracer->scope, (__u32)task->pid);
}

static __always_inline struct thread *find(const struct kp_tracer *tracer, struct task_struct *task)
{
    return is_member(tracer, task) ? bpf_map_lookup_elem(&threads, KEY_OF(task)) : 0;
}

static __always_inline struct thread *enrol(const struct kp_tracer *tracer,
                                            struct task_struct *task)
{
    struct thread *thread = bpf_map_lookup_elem(&threads, KEY_OF(task));
    if (thread)
        return thread;
    struct thread blank = {.switches = switches_of(task)};
    bpf_map_update_elem(&threads, KEY_OF(task), &blank, BPF_NOEXIST);
    thread = bpf_map_lookup_elem(&threads, KEY_OF(task));
    if (!thread && tracer->state->enabled)
        kp_tracer_miss(tracer);
    return thread;
}

static __always_inline bool is_waiting(const struct kp_tracer *tracer, const struct thread *thread)
{
    return tracer->state->enabled && thread->began_ns;
}

// Whether the thread has run and left its CPU again, unreported, since its wait began.
static __always_inline bool has_run_unseen(const struct thread *thread, struct task_struct *task)
{
    return switches_of(task) != thread->switches;
}

static __always_inline __u64 take_stack(const struct kp_tracer *tracer, void *context,
                                        struct task_struct *task, __u64 now, bool is_current)
{
    struct kp_stack_request request = {now, task->pid,
                                       KP_STACK_ONCE | stack_sides(task, kernel_stack, is_current)};
    return kp_tracer_stack(tracer, context, request, is_current ? 0 : task);
}

static __always_inline void begin(struct thread *thread, __u64 now, enum state state, __u64 stack)
{
    thread->state = state;
    thread->stack = stack;
    thread->goroutine = 0;
    thread->cpu = bpf_get_smp_processor_id();
    thread->presumed = thread->has_left_cpu = false;
    thread->preemptor = (struct waker){0};
    thread->began_ns = now;
}

// A frame that holds a row is too large to ask for a stack from.
static __noinline void send(const struct kp_tracer *tracer, const struct thread *thread,
                            struct task_struct *task, __u64 now, bool unfinished)
{
    struct offcpu_row row;
    __builtin_memset(&row, 0, sizeof(row));
    kp_tracer_sign_as(tracer, &row.head, task);
    row.head.cpu = thread->cpu;
    row.head.unfinished = unfinished;
    row.head.time_ns = thread->began_ns;
    row.head.dur_ns = now - row.head.time_ns;
    row.head.stack = thread->stack;
    row.head.goroutine = thread->goroutine;
    row.state = thread->state;
    row.cpu = thread->cpu;
    if (!thread->has_left_cpu)
        KP_OMIT(&row, cpu);
    row.preemptor_pid = thread->preemptor.ids >> 32;
    row.preemptor_tid = thread->preemptor.ids;
    __builtin_memcpy(row.preemptor_comm, thread->preemptor.comm, sizeof(row.preemptor_comm));
    if (!row.preemptor_comm[0])
        KP_OMIT(&row, preemptor_comm);

    __u64 woken_ns = thread->woken_ns;
    if (row.state != RUNNABLE && woken_ns) {
        // A waker on another CPU may come while the thread is still on its way off.
        row.blocked = woken_ns > row.head.time_ns ? woken_ns - row.head.time_ns : 0;
        row.blocked = row.blocked < row.head.dur_ns ? row.blocked : row.head.dur_ns;
        row.waker_pid = thread->waker.ids >> 32;
        row.waker_tid = thread->waker.ids;
        __builtin_memcpy(row.waker_comm, thread->waker.comm, sizeof(row.waker_comm));
    } else {
        KP_OMIT(&row, waker_comm);
        row.blocked = row.state == RUNNABLE ? 0 : row.head.dur_ns;
        if (row.state != RUNNABLE && !unfinished) {
            KP_OMIT(&row, blocked);
            KP_OMIT(&row, runqueue);
        }
    }
    row.runqueue = row.head.dur_ns - row.blocked;
    kp_tracer_send(tracer, &row, sizeof(row));
}

static __always_inline void resume(const struct kp_tracer *tracer, void *context,
                                   struct task_struct *task, bool is_current)
{
    __u32 tid = is_current ? task->pid : BPF_CORE_READ(task, pid);
    struct thread *thread =
        tid && kp_scope_has(tracer->scope, tid) ? bpf_map_lookup_elem(&threads, KEY_OF(task)) : 0;
    // What cannot be timed is left for `audit` to count.
    if (!thread || !thread->began_ns || has_run_unseen(thread, task))
        return;
    __u64 now = bpf_ktime_get_ns();
    if (is_waiting(tracer, thread) && kp_tracer_wants(tracer, now - thread->began_ns)) {
        // A new thread has yet to get a stack of its own.
        if (is_current && switches_of(task) > 0)
            thread->stack = take_stack(tracer, context, task, now, true);
        send(tracer, thread, task, now, false);
    }
    thread->began_ns = thread->woken_ns = 0;
}

// Some kernels leave a switch unreported now and then. The thread's own count of them tells.
static __always_inline void audit(const struct kp_tracer *tracer, struct thread *thread,
                                  __u64 switches)
{
    __u64 unseen = switches > thread->switches ? switches - thread->switches - 1 : 0;
    unseen += is_waiting(tracer, thread) && !thread->presumed;
    if (unseen && tracer->state->enabled)
        __sync_fetch_and_add(&tracer->state->missed, unseen);
    thread->switches = switches;
    thread->began_ns = 0;
}

static __always_inline void leave(const struct kp_tracer *tracer, void *context,
                                  struct task_struct *task, __u32 state, struct task_struct *next)
{
    if (state & TASK_DEAD) {
        struct thread *dying = find(tracer, task);
        if (dying)
            audit(tracer, dying, switches_of(task));
        bpf_map_delete_elem(&threads, KEY_OF(task));
        return;
    }
    struct thread *thread = is_member(tracer, task) ? enrol(tracer, task) : 0;
    if (!thread)
        return;
    audit(tracer, thread, switches_of(task));
    if (!kp_tracer_watches(tracer))
        return;
    __u64 now = bpf_ktime_get_ns();
    __u64 stack = sees_resumption() ? 0 : take_stack(tracer, context, task, now, true);
    // A pending signal keeps it runnable, whatever it had asked for.
    begin(thread, now, state_of(task) ? classify(state) : RUNNABLE, stack);
    thread->goroutine = kp_current_goroutine(tracer->state);
    thread->has_left_cpu = true;
    // The idle task follows one that is throttled or is being moved.
    if (thread->state == RUNNABLE && BPF_CORE_READ(next, pid) != 0) {
        thread->preemptor.ids = kp_task_ids(tracer->scope, next);
        BPF_CORE_READ_INTO(&thread->preemptor.comm, next, comm);
    }
}

// Before Linux 5.18 the tracepoint does not tell it, and a waker may have changed it by now.
static __always_inline __u32 state_at_switch(struct task_struct *task)
{
    __u32 state = state_of(task);
    return state & TASK_WAKING ? TASK_INTERRUPTIBLE : state;
}

#if KP_BASELINE
SEC("tp_btf/sched_switch")
#else
SEC("raw_tp/sched_switch") // like on_resume, so that one taker serves both
#endif
int BPF_PROG(on_switch, bool preempted, struct task_struct *prev, struct task_struct *next,
             unsigned int state)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer))
        return 0;
    forget_interrupts();
    // A raw tracepoint's arguments have no types.
    prev = KP_BASELINE ? prev : bpf_get_current_task_btf();
    leave(&tracer, ctx, prev, preempted ? 0 : KP_BASELINE ? state_at_switch(prev) : state, next);
    if (!sees_resumption())
        resume(&tracer, ctx, next, false);
    return 0;
}

SEC("?raw_tp/sched_exit_tp")
int on_resume(void *context)
{
    struct kp_tracer tracer;
    if (!KP_BASELINE && kp_tracer_find(&tracer))
        resume(&tracer, context, bpf_get_current_task_btf(), true);
    return 0;
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
    struct kp_tracer tracer;
    struct thread *thread = kp_tracer_find(&tracer) ? find(&tracer, task) : 0;
    if (thread) {
        identify_waker(&tracer, &thread->waker);
        thread->woken_ns = bpf_ktime_get_ns();
    }
    return 0;
}

// A new thread's first wait is for a CPU.
SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(on_birth, struct task_struct *task)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer) || !is_member(&tracer, task))
        return 0;
    bpf_map_delete_elem(&threads, KEY_OF(task));
    struct thread *thread = enrol(&tracer, task);
    if (thread && !tracer.scope->limits_cpus)
        begin(thread, bpf_ktime_get_ns(), RUNNABLE, 0);
    return 0;
}

// A wait that began before the trace counts from now. Nothing says on which CPU that was.
SEC(KP_EACH_TASK)
int at_start(struct bpf_iter__task *context)
{
    struct kp_tracer tracer;
    struct task_struct *task = context->task;
    if (!task || !kp_tracer_find(&tracer) || !is_member(&tracer, task) ||
        tracer.scope->limits_cpus || state_of(task) & TASK_DEAD)
        return 0;
    struct thread *thread = enrol(&tracer, task);
    if (!thread || is_waiting(&tracer, thread) || ((struct task_struct___offcpu *)task)->on_cpu)
        return 0;
    __u64 now = bpf_ktime_get_ns();
    enum state state = classify(state_of(task));
    __u64 stack = sees_resumption() ? 0 : take_stack(&tracer, context, task, now, false);
    if (!is_waiting(&tracer, thread)) {
        thread->woken_ns = 0;
        thread->switches = switches_of(task);
        begin(thread, now, state, stack);
        thread->presumed = true;
    }
    return 0;
}

SEC(KP_EACH_TASK)
int at_end(struct bpf_iter__task *context)
{
    struct kp_tracer tracer;
    struct task_struct *task = context->task;
    struct thread *thread = task && kp_tracer_find(&tracer) ? find(&tracer, task) : 0;
    if (!thread || !is_waiting(&tracer, thread))
        return 0;
    if (has_run_unseen(thread, task)) {
        kp_tracer_miss(&tracer);
        return 0;
    }
    __u64 now = bpf_ktime_get_ns();
    if (tracer.state->end_ns && tracer.state->end_ns < now)
        now = tracer.state->end_ns;
    if (now < thread->began_ns || !kp_tracer_wants(&tracer, now - thread->began_ns))
        return 0;
    if (sees_resumption() && switches_of(task) > 0)
        thread->stack = take_stack(&tracer, context, task, now, false);
    send(&tracer, thread, task, now, true);
    return 0;
}
