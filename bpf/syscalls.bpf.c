// A row for each system call.
#include "call_arguments.h"

// By number.
enum treatment {
    IGNORED,
    PLAIN,
    REPLACES_STACK, // an exec
    NEVER_RETURNS,
};

const volatile __u8 treatments[MAX_CALLS];
const volatile bool decodes;

struct syscall_row {
    struct kp_row head;
    __u32 syscall;
    __u32 errno;
    __s64 ret;
    __u64 arg1, arg2, arg3, arg4, arg5, arg6;
    // The rest is sent only as far as it is used.
    __u32 ip_address[4];
    __u32 port;
    __u32 path2_mark; // `path2` is too far on to have a bit of its own in `missing`
    char path[PATH_BYTES];
    char path2[PATH_BYTES];
};

KP_ROW_TYPE(struct syscall_row);

struct thread {
    struct call call;
    __u32 path_bytes; // these are 0 for what has not been read
    __u32 path2_bytes;
    bool has_ip;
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

// Reads what has not been read yet. A page that was absent at a call's start is there at its end.
static __always_inline void decode(struct thread *thread, bool has_succeeded)
{
    struct syscall_row *row = &thread->row;
    if (!thread->path_bytes)
        thread->path_bytes = read_path(row->path, &thread->call, 0);
    if (!thread->path2_bytes)
        thread->path2_bytes = read_path(row->path2, &thread->call, 1);
    __u64 at = 0;
    __u32 size = find_address(&thread->call, has_succeeded, &at);
    struct socket_address address = {0};
    if (thread->has_ip || thread->path_bytes || size <= sizeof(address.family))
        return;
    bpf_probe_read_user(&address.family, sizeof(address.family), (void *)at);
    if (address.family == FAMILY_UNIX) {
        thread->path_bytes = read_unix_path(row->path, at, size);
    } else if (address.family == FAMILY_INET6) {
        thread->has_ip = bpf_probe_read_user(&address, sizeof(address), (void *)at) == 0;
    } else if (address.family == FAMILY_INET) {
        thread->has_ip = bpf_probe_read_user(&address, sizeof(__u64), (void *)at) == 0;
        address.v6[2] = bpf_htonl(0xffff);
        address.v6[3] = address.v4;
    }
    __builtin_memcpy(row->ip_address, address.v6, sizeof(address.v6));
    row->port = bpf_ntohs(address.port);
}

// Makes nil what could not be read, and gives the size to send.
static __always_inline __u64 trim(struct thread *thread)
{
    struct syscall_row *row = &thread->row;
    if (!thread->has_ip) {
        KP_OMIT(row, ip_address);
        KP_OMIT(row, port);
    }
    if (!thread->path_bytes)
        KP_OMIT(row, path);
    if (!thread->path2_bytes)
        KP_OMIT(row, path2_mark);
    __u64 size = thread->path2_bytes ? PATH_BYTES + thread->path2_bytes : thread->path_bytes;
    barrier_var(size);
    if (size > sizeof(row->path) + sizeof(row->path2))
        size = 0;
    return __builtin_offsetof(struct syscall_row, path) + size;
}

static __always_inline void send(const struct kp_tracer *tracer, struct thread *thread,
                                 struct task_struct *task, bool finished)
{
    __builtin_memcpy(&thread->row.arg1, thread->call.arguments, sizeof(thread->call.arguments));
    // After an exec, the arguments point into another program.
    if (decodes && finished && treatment_of(thread->call.number) == PLAIN)
        decode(thread, thread->row.ret >= 0);
    kp_tracer_send(tracer, &thread->row,
                   decodes ? trim(thread) : __builtin_offsetof(struct syscall_row, ip_address));
}

static __always_inline bool note_start(const struct kp_tracer *tracer, void *context,
                                       struct thread *thread, struct task_struct *task)
{
    enum treatment treatment = treatment_of(thread->call.number);
    thread->path_bytes = thread->path2_bytes = thread->has_ip = 0;
    if (decodes && context)
        decode(thread, false);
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
