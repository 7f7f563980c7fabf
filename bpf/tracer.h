// What a tracer's program starts from. host/sources/trace/tracer.h says how it is loaded and
// attached.
#pragma once

#include "ask_stack.h"
#include "goroutine.h"
#include "kernel.h"
#include "ring_maps.h"
#include "task_state.h"

#if KP_BASELINE
#include "stack_copies.h"
#include "take_stack.h"
#endif

char program_license[] SEC("license") = "Dual MIT/GPL";

// The host sets these, and any other constant that the tracer's Lua file names, before loading.
const volatile __u64 min_dur_ns;
const volatile bool wants_stack;

// Names the struct of the tracer's rows, which begins with a `struct kp_row head`.
#define KP_ROW_TYPE(type) const type *const row_type

// Makes nil one of the fields in the first 128 bytes after a row's head.
#define KP_OMIT(row, field) \
    ((row)->head.missing |= \
     1u << (__builtin_offsetof(__typeof__(*(row)), field) - sizeof(struct kp_row)) / 4)

// Declares a map for a taker, which serves programs of one type. The host fills it.
#define KP_TAKER_MAP(name)                     \
    struct {                                   \
        __uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
        __uint(max_entries, 1);                \
        __uint(key_size, sizeof(__u32));       \
        __uint(value_size, sizeof(__u32));     \
    } name SEC(".maps")

KP_TAKER_MAP(taker_map);

struct kp_tracer {
    void *taker; // NULL for `taker_map`; a program of a second type sets a map of its own
    struct kp_scope_state *scope;
    struct kp_ring_state *state;
};

// Every program begins with this. The verifier turns both look-ups into a few instructions.
static __always_inline bool kp_tracer_find(struct kp_tracer *tracer)
{
    __u32 only = 0;
    tracer->taker = 0;
    tracer->scope = bpf_map_lookup_elem(&scope_map, &only);
    tracer->state = bpf_map_lookup_elem(&state_map, &only);
    return tracer->scope && tracer->state;
}

// Whether something that the current task begins now is to be traced.
static __always_inline bool kp_tracer_watches(const struct kp_tracer *tracer)
{
    return kp_scope_has_current(tracer->scope) && tracer->state->enabled;
}

// Whether the current task may have something to end: it may since have moved to another CPU, or
// out of a cgroup.
static __always_inline bool kp_tracer_follows(const struct kp_tracer *tracer)
{
    return kp_scope_has(tracer->scope, (__u32)bpf_get_current_pid_tgid()) ||
           tracer->scope->loses_threads;
}

// Whether something that has lasted so long is to be a row.
static __always_inline bool kp_tracer_wants(const struct kp_tracer *tracer, __u64 dur_ns)
{
    return dur_ns >= min_dur_ns && tracer->state->enabled;
}

// Counts a row that cannot be made.
static __always_inline void kp_tracer_miss(const struct kp_tracer *tracer)
{
    __sync_fetch_and_add(&tracer->state->missed, 1);
}

// Fills in which task a row is about, and the CPU: for the current task,
static __always_inline void kp_tracer_sign(const struct kp_tracer *tracer, struct kp_row *row)
{
    struct task_struct *task = bpf_get_current_task_btf();
    kp_row_sign(tracer->scope, row);
    row->goroutine = kp_current_goroutine(tracer->state);
    struct task_struct *leader = KP_FIELD(task, group_leader);
    row->process_start = KP_FIELD(leader, start_time);
    row->thread_start = KP_FIELD(task, start_time);
}

// and for any.
static __always_inline void kp_tracer_sign_as(const struct kp_tracer *tracer, struct kp_row *row,
                                              struct task_struct *task)
{
    __u64 ids = kp_task_ids(tracer->scope, KP_PEEK(const void *, &task, 0));
    row->cpu = bpf_get_smp_processor_id();
    row->pid = ids >> 32;
    row->tid = ids;
    row->goroutine = 0;
    BPF_CORE_READ_INTO(&row->comm, task, comm);
    row->process_start = BPF_CORE_READ(task, group_leader, start_time);
    row->thread_start = BPF_CORE_READ(task, start_time);
}

#if !KP_BASELINE
// The kernel allows a tail call only in a function that returns an int.
static __noinline int kp_tracer_ask(void *context, void *taker, struct kp_ring_state *state,
                                    const struct kp_stack_request *request)
{
    kp_ask_taker(context, taker, state, request);
    int result = 0;
    barrier_var(result);
    return result;
}
#endif

// A task's value in a storage map, which is made if need be. NULL if there is no memory: the kernel
// waits for none, and only tries the allocator's locks, which another CPU may hold for a moment.
static __always_inline void *kp_thread_storage(void *map, struct task_struct *task)
{
    void *value = NULL;
    for (int tries = KP_BASELINE ? 1 : 4; tries > 0 && !value; tries--)
        value = bpf_task_storage_get(map, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    return value;
}

// Sends the stack of the current task, or from a sleepable iterator that of `other_task`, which
// must be a constant NULL otherwise. Gives the token for a row's `stack`; 0 if the script wants
// none.
static __always_inline __u64 kp_tracer_stack(const struct kp_tracer *tracer, void *context,
                                             struct kp_stack_request request, void *other_task)
{
    if (!wants_stack)
        return 0;
#if KP_BASELINE
    kp_send_stack(context, &ring_map, tracer->state, tracer->scope, &request, other_task);
#else
    if (__builtin_constant_p(other_task == NULL) && other_task == NULL)
        asm volatile(
            "" ::"r"(kp_tracer_ask(context, tracer->taker ?: &taker_map, tracer->state, &request)));
    else
        kp_ask_for_task(other_task, &request);
#endif
    return kp_stack_token(&request);
}

static __always_inline void kp_tracer_send(const struct kp_tracer *tracer, void *row, __u64 size)
{
    kp_ring_send(&ring_map, tracer->state, row, size);
}

// For a row whose times are set: the user stack of the current task, or of `other_task`.
static __always_inline __u64 kp_tracer_user_stack(const struct kp_tracer *tracer, void *context,
                                                  const struct kp_row *row,
                                                  struct task_struct *other_task)
{
    __u32 tid = other_task ? KP_FIELD(other_task, pid) : bpf_get_current_pid_tgid();
    struct kp_stack_request request = {row->time_ns + row->dur_ns, tid,
                                       KP_STACK_USER | KP_STACK_ONCE};
    return kp_tracer_stack(tracer, context, request, other_task);
}
