// Reports an allocator's calls from uprobes. A call is noted at its entry, where its stack is
// taken, and reported at its return. Calls that the allocator makes meanwhile are its own business.
#include "heap.h"
#include "tracer.h"

enum {
    MAP_ANONYMOUS = 0x20,
    // An exception leaves a call without a return. So it is over once the thread is this far away.
    DEEPEST_CALL_BYTES = 32 << 10,
    LONGEST_CALL_NS = 1000000000,
};

const volatile __u64 period;
const volatile bool is_arm64;

struct call {
    struct kp_heap_event event;
    __u64 sp; // at the entry; 0 between calls
    __u64 pc;
    __u64 top_word;  // of the stack: on x86-64 the return address
    __u64 result_at; // where posix_memalign puts the address
    bool is_sampled;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct call);
} calls SEC(".maps");

// By a register's index in struct pt_regs.
#define REGISTER(x86, arm64) KP_PEEK(__u64, context, sizeof(__u64) * (is_arm64 ? (arm64) : (x86)))
#define ARGUMENT_1 REGISTER(14, 0)
#define ARGUMENT_2 REGISTER(13, 1)
#define ARGUMENT_3 REGISTER(12, 2)
#define ARGUMENT_4 REGISTER(11, 3)
#define RESULT REGISTER(10, 0)
#define SP REGISTER(19, 31)
#define PC REGISTER(16, 32)

// NULL unless the thread is the target's.
static __always_inline struct call *find_call(struct kp_tracer *tracer)
{
    if (!kp_tracer_find(tracer) || !kp_tracer_follows(tracer))
        return 0;
    return kp_thread_storage(&calls, bpf_get_current_task_btf());
}

static __always_inline __u64 word_at(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

// A tail call has the stack pointer of the call that it finishes.
static __always_inline bool is_nested(const struct call *call, void *context)
{
    return call->sp - SP < DEEPEST_CALL_BYTES && !(call->sp == SP && call->pc == PC) &&
           word_at(call->sp) == call->top_word &&
           bpf_ktime_get_ns() - call->event.head.time_ns < LONGEST_CALL_NS;
}

static __always_inline void send(const struct kp_tracer *tracer, struct kp_heap_event *event)
{
    event->head.time_ns = bpf_ktime_get_ns();
    kp_tracer_sign(tracer, &event->head);
    kp_tracer_send(tracer, event, sizeof(*event));
}

// These are reported even while the source is paused, since they end blocks that it knows.
static __always_inline int release(enum kp_heap_action action, __u64 address, __u64 size)
{
    struct kp_tracer tracer;
    struct kp_heap_event event = {.action = action, .address = address, .size = size};
    if ((address || action == KP_HEAP_EXEC) && kp_tracer_find(&tracer) &&
        kp_tracer_follows(&tracer))
        send(&tracer, &event);
    return 0;
}

static __always_inline int enter(void *context, enum kp_heap_action action, __u64 size,
                                 __u64 result_at)
{
    struct kp_tracer tracer;
    struct call *call = find_call(&tracer);
    if (!call || is_nested(call, context))
        return 0;
    if (call->sp && call->is_sampled)
        kp_tracer_miss(&tracer);
    call->sp = SP;
    call->top_word = word_at(call->sp);
    call->pc = PC;
    call->result_at = result_at;
    call->is_sampled =
        (action == KP_HEAP_REMAP || kp_tracer_watches(&tracer)) &&
        (action != KP_HEAP_ALLOCATE || kp_heap_is_sampled(size, period, bpf_get_prandom_u32()));
    struct kp_heap_event *event = &call->event;
    event->head.time_ns = bpf_ktime_get_ns();
    event->action = action;
    event->size = size;
    event->old_address = ARGUMENT_1;
    event->old_size = ARGUMENT_2;
    if (call->is_sampled)
        event->head.stack = kp_tracer_user_stack(&tracer, context, &event->head, 0);
    return 0;
}

SEC("kprobe")
int on_malloc(void *context)
{
    return enter(context, KP_HEAP_ALLOCATE, ARGUMENT_1, 0);
}

SEC("kprobe")
int on_calloc(void *context)
{
    return enter(context, KP_HEAP_ALLOCATE, ARGUMENT_1 * ARGUMENT_2, 0);
}

SEC("kprobe")
int on_memalign(void *context)
{
    return enter(context, KP_HEAP_ALLOCATE, ARGUMENT_2, 0);
}

SEC("kprobe")
int on_posix_memalign(void *context)
{
    return enter(context, KP_HEAP_ALLOCATE, ARGUMENT_3, ARGUMENT_1);
}

SEC("kprobe")
int on_realloc(void *context)
{
    release(KP_HEAP_FREE, ARGUMENT_1, 0);
    return enter(context, KP_HEAP_ALLOCATE, ARGUMENT_2, 0);
}

SEC("kprobe")
int on_mmap(void *context)
{
    bool is_memory = (__u32)ARGUMENT_3 != 0 && ARGUMENT_4 & MAP_ANONYMOUS;
    return is_memory ? enter(context, KP_HEAP_MAP, ARGUMENT_2, 0) : 0;
}

SEC("kprobe")
int on_mremap(void *context)
{
    return enter(context, KP_HEAP_REMAP, ARGUMENT_3, 0);
}

SEC("kprobe")
int on_free(void *context)
{
    return release(KP_HEAP_FREE, ARGUMENT_1, 0);
}

SEC("kprobe")
int on_munmap(void *context)
{
    return release(KP_HEAP_UNMAP, ARGUMENT_1, ARGUMENT_2);
}

SEC("kprobe")
int on_return(void *context)
{
    struct kp_tracer tracer;
    struct call *call = find_call(&tracer);
    if (!call || !call->sp || SP < call->sp)
        return 0;
    // After the return instruction, x86-64 has popped the address.
    bool is_its_own = SP - call->sp <= sizeof(__u64);
    call->sp = 0;
    if (!call->is_sampled)
        return 0;
    __u64 address = is_its_own && RESULT != -1ull ? RESULT : 0;
    if (call->result_at)
        address = is_its_own && (__u32)RESULT == 0 ? word_at(call->result_at) : 0;
    if (!is_its_own)
        kp_tracer_miss(&tracer);
    call->event.address = address;
    send(&tracer, &call->event);
    return 0;
}

SEC("raw_tp/sched_process_exec")
int on_exec(void *context)
{
    return release(KP_HEAP_EXEC, 0, 0);
}
