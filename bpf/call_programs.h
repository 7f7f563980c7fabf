// The programs of a tracer of system calls. Include it last, after these:
//
// - `struct thread`, with a `struct call call`, and a `row` that has `head`, `syscall`, `ret` and
//   `errno`.
// - `is_traced(number)`.
// - `note_start(tracer, context, thread, task)`: whether the call will return. `context` is NULL if
//   it predates tracing.
// - `send(tracer, thread, task, finished)`, for a row in which those four are filled in.
#pragma once

#include "call.h"

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

static __always_inline void begin_call(const struct kp_tracer *tracer, __u64 *event,
                                       struct task_struct *task, __u64 number, bool predates)
{
    struct thread *thread = kp_thread_storage(&threads, task);
    if (!thread) {
        kp_tracer_miss(tracer);
        return;
    }
    if (predates && thread->call.began_ns)
        return;
    read_arguments(&thread->call, (void *)bpf_task_pt_regs(task));
    thread->call.number = thread->row.syscall = number;
    thread->call.predates = predates;
    thread->call.stack = 0;
    if (note_start(tracer, event, thread, task))
        thread->call.began_ns = bpf_ktime_get_ns();
}

// Whether a call that is over is to be a row. If so, the row has its times.
static __always_inline bool end_call(const struct kp_tracer *tracer, struct thread *thread)
{
    struct kp_row *head = &thread->row.head;
    if (!thread->call.began_ns)
        return false;
    head->time_ns = thread->call.began_ns;
    head->dur_ns = bpf_ktime_get_ns() - head->time_ns;
    head->missing = 0;
    thread->call.began_ns = 0;
    return !thread->call.predates && kp_tracer_wants(tracer, head->dur_ns);
}

SEC("raw_tp/sys_enter")
int on_enter(__u64 *event)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer) || !kp_tracer_watches(&tracer))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 number = event[1];
    if (is_32_bit(task))
        kp_tracer_miss(&tracer);
    else if (is_traced(number))
        begin_call(&tracer, event, task, number, false);
    return 0;
}

SEC("raw_tp/sys_exit")
int on_exit(__u64 *event)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer) || !kp_tracer_follows(&tracer))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = bpf_task_storage_get(&threads, task, 0, 0);
    if (!thread || !end_call(&tracer, thread))
        return 0;
    struct kp_row *head = &thread->row.head;
    kp_tracer_sign(&tracer, head);
    head->stack = thread->call.stack ?: kp_tracer_user_stack(&tracer, event, head, 0);
    __s64 result = thread->row.ret = (__s64)event[1];
    thread->row.errno = result < 0 && result >= -MAX_ERRNO ? -result : 0;
    send(&tracer, thread, task, true);
    return 0;
}

SEC("iter/task")
int at_start(struct bpf_iter__task *tour)
{
    struct task_struct *task = tour->task;
    struct kp_tracer tracer;
    __u64 number = task && kp_tracer_find(&tracer) ? sleeping_call(&tracer, task) : MAX_CALLS;
    if (number < MAX_CALLS && is_traced(number))
        begin_call(&tracer, 0, task, number, true);
    return 0;
}

SEC(KP_EACH_TASK)
int at_end(struct bpf_iter__task *tour)
{
    struct task_struct *task = tour->task;
    struct thread *thread = task ? bpf_task_storage_get(&threads, task, 0, 0) : 0;
    struct kp_tracer tracer;
    if (!thread || !kp_tracer_find(&tracer))
        return 0;
    thread->call.predates &= sleeping_call(&tracer, task) != thread->call.number;
    if (!end_call(&tracer, thread))
        return 0;
    struct kp_row *head = &thread->row.head;
    head->unfinished = true;
    kp_tracer_sign_as(&tracer, head, task);
    head->stack = thread->call.stack ?: kp_tracer_user_stack(&tracer, tour, head, task);
    thread->row.errno = 0;
    KP_OMIT(&thread->row, ret);
    send(&tracer, thread, task, false);
    return 0;
}
