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
    struct syscall_row row;
};

// A number that is beyond the table is treated like its last.
static __always_inline enum treatment treatment_of(__u64 number)
{
    number = number < MAX_CALLS ? number : MAX_CALLS - 1;
    barrier_var(number);
    return treatments[number % MAX_CALLS];
}

static __always_inline bool is_traced(__u64 number)
{
    return treatment_of(number) != IGNORED;
}

static __always_inline void send(const struct kp_tracer *tracer, struct thread *thread,
                                 struct task_struct *task, bool finished)
{
    __builtin_memcpy(&thread->row.arg1, thread->call.arguments, sizeof(thread->call.arguments));
    kp_tracer_send(tracer, &thread->row, sizeof(thread->row));
}

static __always_inline bool note_start(const struct kp_tracer *tracer, void *context,
                                       struct thread *thread, struct task_struct *task)
{
    enum treatment treatment = treatment_of(thread->call.number);
    if (treatment == PLAIN || !context)
        return true;
    if (treatment == NEVER_RETURNS && min_dur_ns > 0)
        return false;
    struct kp_row *head = &thread->row.head;
    *head = (struct kp_row){.time_ns = bpf_ktime_get_ns()};
    thread->call.stack = head->stack = kp_tracer_user_stack(tracer, context, head, 0);
    if (treatment == REPLACES_STACK)
        return true;
    kp_tracer_sign(tracer, head);
    thread->row.errno = 0;
    KP_OMIT(&thread->row, ret);
    send(tracer, thread, task, true);
    return false;
}

#include "call_programs.h"
