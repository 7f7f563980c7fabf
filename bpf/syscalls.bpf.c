// A row for each system call.
#include "call.h"

// By number.
enum treatment {
    IGNORED,
    PLAIN,
    REPLACES_STACK, // an exec
    NEVER_RETURNS,
};

const volatile __u8 treatments[MAX_CALLS];

struct syscall_row {
    struct kp_row head;
    __u32 syscall;
    __u32 errno;
    __s64 ret;
    __u64 arg1, arg2, arg3, arg4, arg5, arg6;
};

KP_ROW_TYPE(struct syscall_row);

struct thread {
    struct call call;
    __u64 stack; // if it was taken at the start
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

// A number that is beyond the table is treated like its last.
static __always_inline enum treatment treatment_of(__u64 number)
{
    barrier_var(number);
    return treatments[number < MAX_CALLS ? number : MAX_CALLS - 1];
}

static __always_inline void send(const struct kp_tracer *tracer, struct syscall_row *row,
                                 const struct call *call)
{
    row->syscall = call->number;
    __builtin_memcpy(&row->arg1, call->arguments, sizeof(call->arguments));
    kp_tracer_send(tracer, row, sizeof(*row));
}

static __always_inline struct thread *begin(const struct kp_tracer *tracer,
                                            struct task_struct *task, struct pt_regs *registers,
                                            __u64 number)
{
    struct thread *thread = bpf_task_storage_get(&threads, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread) {
        kp_tracer_miss(tracer);
        return 0;
    }
    read_arguments(&thread->call, registers);
    thread->call.number = number;
    thread->call.predates = false;
    thread->stack = 0;
    thread->call.began_ns = bpf_ktime_get_ns();
    return thread;
}

SEC("tp_btf/sys_enter")
int on_enter(__u64 *event)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer) || !kp_tracer_watches(&tracer))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    if (is_32_bit(task)) {
        kp_tracer_miss(&tracer);
        return 0;
    }
    enum treatment treatment = treatment_of(event[1]);
    struct thread *thread = treatment ? begin(&tracer, task, (void *)event[0], event[1]) : 0;
    if (!thread || treatment == PLAIN)
        return 0;

    struct syscall_row row = {.head.time_ns = thread->call.began_ns};
    if (treatment == REPLACES_STACK || min_dur_ns == 0)
        thread->stack = row.head.stack = kp_tracer_user_stack(&tracer, event, &row.head, 0);
    if (treatment == REPLACES_STACK)
        return 0;
    thread->call.began_ns = 0;
    kp_tracer_sign(&tracer, &row.head);
    KP_OMIT(&row, ret);
    if (min_dur_ns == 0)
        send(&tracer, &row, &thread->call);
    return 0;
}

SEC("tp_btf/sys_exit")
int on_exit(__u64 *event)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer) || !kp_tracer_follows(&tracer))
        return 0;
    struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0, 0);
    struct syscall_row row = {0};
    if (!thread || !end_call(&tracer, &thread->call, &row.head))
        return 0;
    kp_tracer_sign(&tracer, &row.head);
    row.head.stack = thread->stack ?: kp_tracer_user_stack(&tracer, event, &row.head, 0);
    row.ret = (__s64)event[1];
    row.errno = errno_of(row.ret);
    send(&tracer, &row, &thread->call);
    return 0;
}

SEC("iter/task")
int at_start(struct bpf_iter__task *tour)
{
    struct task_struct *task = tour->task;
    struct kp_tracer tracer;
    if (!task || !kp_tracer_find(&tracer))
        return 0;
    __u64 number = sleeping_call(&tracer, task);
    struct thread *thread = bpf_task_storage_get(&threads, task, 0, 0);
    if (number >= MAX_CALLS || !treatment_of(number) || (thread && thread->call.began_ns))
        return 0;
    thread = begin(&tracer, task, (void *)bpf_task_pt_regs(task), number);
    if (thread)
        thread->call.predates = true;
    return 0;
}

SEC("iter.s/task")
int at_end(struct bpf_iter__task *tour)
{
    struct task_struct *task = tour->task;
    struct kp_tracer tracer;
    if (!task || !kp_tracer_find(&tracer))
        return 0;
    struct thread *thread = bpf_task_storage_get(&threads, task, 0, 0);
    struct syscall_row row = {0};
    if (!thread || !abandon_call(&tracer, &thread->call, task, &row.head))
        return 0;
    row.head.stack = thread->stack ?: kp_tracer_user_stack(&tracer, tour, &row.head, task);
    KP_OMIT(&row, ret);
    send(&tracer, &row, &thread->call);
    return 0;
}
