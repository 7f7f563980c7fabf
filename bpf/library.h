// What all programs do alike: test the scope, name a task, and send rows. Nothing here
// names a map or needs relocation, so that library.bpf.c can offer it to generated programs too.
#pragma once

#include "baseline.h"
#include "ring.h"
#include "scope.h"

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
