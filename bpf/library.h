// What all programs do alike: test the scope, name a task, and send rows and stacks. Nothing here
// names a map or needs relocation, so that library.bpf.c can offer it to generated programs too.
#pragma once

#include "ring.h"
#include "scope.h"

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#define PF_KTHREAD 0x200000

// The frames that a raw tracepoint adds to a kernel stack: the program, and what runs it.
#define KP_TRACING_FRAMES 2

// Reads the kernel's memory; 0 on failure.
#define KP_PEEK(type, base, offset)                                                     \
    ({                                                                                  \
        type peeked_;                                                                   \
        bpf_probe_read_kernel(&peeked_, sizeof(type), (const char *)(base) + (offset)); \
        peeked_;                                                                        \
    })

// Makes the verifier forget what it knows of a variable. Before Linux 6.7 it checks only the first
// turn of a bpf_loop, and removes every branch that this turn could not take.
#define KP_BLUR(variable) bpf_probe_read_kernel(&(variable), sizeof(variable), &(variable))

// `tid` is the kernel's own: task->pid.
static __always_inline bool kp_scope_has(const struct kp_scope_state *scope, __u64 tid)
{
    return scope->threads[tid / 64 % (KP_SCOPE_MAX_TIDS / 64)] >> tid % 64 & 1;
}

static __always_inline bool kp_scope_has_cpu(const struct kp_scope_state *scope, __u64 cpu)
{
    return scope->cpus[cpu / 64 % (KP_SCOPE_MAX_CPUS / 64)] >> cpu % 64 & 1;
}

// Whether the current task belongs to the target, on this CPU.
static __always_inline bool kp_scope_has_current(const struct kp_scope_state *scope)
{
    return kp_scope_has(scope, (__u32)bpf_get_current_pid_tgid()) &&
           (!scope->limits_cpus || kp_scope_has_cpu(scope, bpf_get_smp_processor_id()));
}

static __always_inline __u64 kp_nested_tid(const struct kp_scope_state *scope, const void *task)
{
    const char *pid = KP_PEEK(const char *, task, scope->offsets.thread_pid);
    const char *upid = pid + scope->offsets.upid;
    if (KP_PEEK(__u32, pid, scope->offsets.level) < scope->host_level ||
        KP_PEEK(__u64, upid, scope->offsets.ns) != scope->host_ns)
        return 0;
    return KP_PEEK(__u32, upid, scope->offsets.nr);
}

// pid << 32 | tid as the host numbers them; 0 for a task outside its pid namespace.
static __always_inline __u64 kp_task_ids(const struct kp_scope_state *scope, const void *task)
{
    if (scope->host_level == 0)
        return (__u64)KP_PEEK(__u32, task, scope->offsets.tgid) << 32 |
               KP_PEEK(__u32, task, scope->offsets.pid);
    const void *leader = KP_PEEK(const void *, task, scope->offsets.group_leader);
    return kp_nested_tid(scope, leader) << 32 | kp_nested_tid(scope, task);
}

static __always_inline __u64 kp_current_ids(const struct kp_scope_state *scope)
{
    return scope->host_level == 0 ? bpf_get_current_pid_tgid()
                                  : kp_task_ids(scope, (void *)bpf_get_current_task());
}

// Sets a row's `cpu`, `pid` and `tid` to the current task's.
static __always_inline void kp_row_place(const struct kp_scope_state *scope, struct kp_row *row)
{
    __u64 ids = kp_current_ids(scope);
    row->cpu = bpf_get_smp_processor_id();
    row->pid = ids >> 32;
    row->tid = ids;
}

// The same, and its `comm`.
static __always_inline void kp_row_sign(const struct kp_scope_state *scope, struct kp_row *row)
{
    kp_row_place(scope, row);
    bpf_get_current_comm(row->comm, sizeof(row->comm));
}

// Waking the collector for each record would cost more than the record.
static __always_inline __u64 kp_ring_wakeup(void *ring, struct kp_ring_state *state)
{
    if (state->signalled || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) < state->wake_bytes)
        return BPF_RB_NO_WAKEUP;
    state->signalled = true;
    return BPF_RB_FORCE_WAKEUP;
}

// Sends a row, or counts it as lost. A text at its end may be cut short by `size`.
static __always_inline void kp_ring_send(void *ring, struct kp_ring_state *state, void *row,
                                         __u64 size)
{
    if (bpf_ringbuf_output(ring, row, size, kp_ring_wakeup(ring, state)) != 0)
        __sync_fetch_and_add(&state->lost, 1);
}

// What a caller says of a stack that it wants sent.
struct kp_stack_request {
    __u64 time_ns; // now, but no later than the end of any row that will name it
    __u32 slot;    // any number but 0, such as the kernel's tid
    __u32 flags;   // enum kp_stack_flags
};

// The end of the stack of the goroutine that a register points to, if `sp` is on it; else 0.
static __always_inline __u64 kp_goroutine_end(__u64 goroutine, __u64 sp)
{
    __u64 bounds[2];
    bpf_probe_read_user(bounds, sizeof(bounds), (void *)goroutine);
    __u64 size = bounds[1] - bounds[0];
    return sp - bounds[0] < size && (size & (size - 1)) == 0 ? bounds[1] - 1 : 0;
}

// The blocks from `sp` up to the outermost frame; more than KP_STACK_BLOCKS if that is not in
// reach. A first thread's frames end where it started, and another's below its thread pointer.
static __always_inline __u64 kp_stack_extent(const struct kp_stack_offsets *offsets,
                                             const void *task, __u64 start, __u64 sp,
                                             __u64 registers)
{
    const __u64 entry_frame = 128;
    __u64 base = sp & -(__u64)KP_STACK_BLOCK;
    __u64 first = start + entry_frame - base;
    __u64 other = KP_PEEK(__u64, task, offsets->thread_pointer) - base;
    __u64 bytes = first < other ? first : other;
    if (bytes >= (__u64)KP_STACK_BLOCKS * KP_STACK_BLOCK && registers)
        bytes =
            kp_goroutine_end(KP_PEEK(__u64, registers, offsets->goroutine * sizeof(__u64)), sp) -
            base;
    return bytes / KP_STACK_BLOCK + 1;
}

// A page that was never touched cannot be read, and is sent as zeros, which is what it holds.
// Returns how many blocks there are up to the last that could be read.
static __always_inline __u32 kp_stack_copy(struct bpf_dynptr *record, __u32 offset, __u64 sp,
                                           void *other_task)
{
    const char *from = (const char *)(sp & -(__u64)KP_STACK_BLOCK);
    volatile __u32 *count = bpf_dynptr_data(record, 0, sizeof(__u32));
    if (!count)
        return 0;
    // Kept in the record, where the verifier does not follow each value that it may have.
    *count = 1;
    for (__u32 i = 0; i < KP_STACK_BLOCKS; i++, from += KP_STACK_BLOCK) {
        void *to = bpf_dynptr_data(record, offset + i * KP_STACK_BLOCK, KP_STACK_BLOCK);
        if (!to)
            break;
        if ((other_task ? bpf_copy_from_user_task(to, KP_STACK_BLOCK, from, other_task, 0)
                        : bpf_probe_read_user(to, KP_STACK_BLOCK, from)) == 0)
            *count = i + 1;
    }
    return *count;
}

static __always_inline __u8 kp_stack_walk(void *context, struct bpf_dynptr *record, __u32 offset,
                                          __u64 flags, void *other_task)
{
    const __u32 room = KP_STACK_FRAMES * sizeof(__u64);
    void *to = bpf_dynptr_data(record, offset, room);
    if (!to)
        return 0;
    long size = other_task ? bpf_get_task_stack(other_task, to, room, flags)
                           : bpf_get_stack(context, to, room, flags);
    return size > 0 ? size / sizeof(__u64) : 0;
}

// Sends the stack of the current task, or from a sleepable program that of `other_task`, which must
// be a constant NULL otherwise. Returns its token.
static __always_inline __u64 kp_ring_send_stack(void *context, void *ring,
                                                struct kp_ring_state *state,
                                                const struct kp_scope_state *scope,
                                                const struct kp_stack_request *request,
                                                void *other_task)
{
    const __u32 frame_bytes = KP_STACK_FRAMES * sizeof(__u64);
    const struct kp_stack_offsets *offsets = &state->offsets;
    // The last quarter is for rows, which are worth more and are far smaller.
    __u64 ring_bytes = bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);
    if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > ring_bytes - ring_bytes / 4)
        return KP_STACK_LOST;
    void *task = other_task ? other_task : bpf_get_current_task_btf();
    __u64 registers = bpf_task_pt_regs(task);
    // As plain numbers, these can take offsets that the verifier does not know.
    const void *address = KP_PEEK(const void *, &task, 0);
    registers = KP_PEEK(__u64, &registers, 0);

    const void *mm = KP_PEEK(const void *, address, offsets->mm);
    __u64 sp = KP_PEEK(__u64, registers, offsets->stack_pointer * sizeof(__u64));
    __u64 start = mm ? KP_PEEK(__u64, mm, offsets->start_stack) : 0;
    __u64 blocks = 0;
    if (request->flags & KP_STACK_USER && start && sp &&
        !(KP_PEEK(__u32, address, offsets->flags) & PF_KTHREAD))
        blocks = kp_stack_extent(offsets, address, start, sp, other_task ? 0 : registers);
    // A 32-bit program is followed by its frame pointers alone.
    bool is_32_bit = blocks && start >> 32 == 0;
    bool has_chain = !other_task && (blocks > KP_STACK_BLOCKS || is_32_bit);
    bool has_kernel = request->flags & KP_STACK_KERNEL;
    blocks = blocks > KP_STACK_BLOCKS ? KP_STACK_BLOCKS : blocks;
    __u32 offset = sizeof(struct kp_stack_record) + (has_kernel + has_chain) * frame_bytes;
    __u32 size = offset + blocks * KP_STACK_BLOCK;
    // From here on the verifier need follow only one path.
    offset = KP_PEEK(__u32, &offset, 0);

    struct bpf_dynptr record;
    bpf_ringbuf_reserve_dynptr(ring, size, 0, &record);
    struct kp_stack_record *stack = bpf_dynptr_data(&record, 0, sizeof(*stack));
    if (!stack) {
        bpf_ringbuf_discard_dynptr(&record, BPF_RB_NO_WAKEUP);
        return KP_STACK_LOST;
    }
    __u64 token = (__u64)request->slot << 32 | (__u32)request->time_ns | 2;
    __u64 ids = other_task ? kp_task_ids(scope, address) : kp_current_ids(scope);
    stack->head.time_ns = request->time_ns;
    stack->head.dur_ns = 0;
    stack->head.pid = ids >> 32;
    stack->head.tid = ids;
    stack->head.stack = token;
    stack->once = (request->flags & KP_STACK_ONCE) != 0;
    stack->has_kernel = has_kernel;
    stack->has_chain = has_chain;
    stack->is_32_bit = is_32_bit;
    stack->blocks = blocks;
    barrier();
    if (stack->has_kernel)
        stack->kernel_count = kp_stack_walk(context, &record, sizeof(*stack),
                                            request->flags & KP_STACK_SKIP, other_task);
    if (!other_task && stack->has_chain)
        stack->chain_count =
            kp_stack_walk(context, &record, offset - frame_bytes, BPF_F_USER_STACK, NULL);
    __u64 register_bytes = offsets->register_bytes;
    if (stack->blocks && register_bytes <= sizeof(stack->registers)) {
        bpf_probe_read_kernel(stack->registers, register_bytes, (void *)registers);
        stack->blocks = kp_stack_copy(&record, offset, sp, other_task);
    }
    barrier();
    stack->head.kind = KP_RECORD_STACK;
    bpf_ringbuf_submit_dynptr(&record, kp_ring_wakeup(ring, state));
    return token;
}
