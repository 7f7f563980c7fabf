// The spans that have begun and not ended.
//
// Nothing on the program's stack is changed. A call is matched with its return by the stack
// pointer, which is the same at both, so one that an exception or a longjmp has left matches
// nothing. Between two points, an end closes the latest beginning.
#pragma once

#include "thread_counters.h"

enum {
    MOST_DEPTH = 1 << 20,
};

const volatile bool by_stack_pointer;
// Indexes in struct pt_regs. Only Go has the third, and only arm64 the fourth.
const volatile __u32 ip_register;
const volatile __u32 stack_register;
const volatile __u32 goroutine_register;
const volatile __u32 link_register;

// A thread, or a goroutine.
struct runner {
    __u64 id;
    __u64 process;
};

// The position of a span is below that of the span around it, and never 0.
struct place {
    struct runner runner;
    __u64 position;
};

struct span {
    __u64 began_ns;
    __u64 outer; // its position, or 0
    __u64 return_address;
    __u64 ids;
    __u64 goroutine;
    char comm[16];
    __u32 thread; // the kernel's tid
    __u32 depth;
    bool counted;
    struct readings readings;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 131072);
    __type(key, struct place);
    __type(value, struct span);
} spans SEC(".maps");

// The position of each runner's innermost open span.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 65536);
    __type(key, struct runner);
    __type(value, __u64);
} innermost SEC(".maps");

static const struct span BLANK;

static __always_inline __u64 register_of(const void *registers, __u32 index)
{
    return KP_PEEK(__u64, registers, index * sizeof(__u64));
}

static __always_inline void count_abandoned(const struct kp_tracer *tracer)
{
    __sync_fetch_and_add(&tracer->state->tally, 1);
}

static __always_inline __u64 innermost_of(const struct runner *runner)
{
    const __u64 *position = bpf_map_lookup_elem(&innermost, runner);
    return position ? *position : 0;
}

static __always_inline bool set_innermost(const struct runner *runner, __u64 position)
{
    __u64 *known = bpf_map_lookup_elem(&innermost, runner);
    if (!position)
        return bpf_map_delete_elem(&innermost, runner) == 0;
    if (!known)
        return bpf_map_update_elem(&innermost, runner, &position, BPF_ANY) == 0;
    *known = position;
    return true;
}

// Between two points, this is the place of the innermost open span.
static __always_inline struct place current_place(const void *registers)
{
    __u64 ids = bpf_get_current_pid_tgid();
    struct place place = {{(__u32)ids, ids >> 32}};
    if (goroutine_register)
        place.runner.id = register_of(registers, goroutine_register);
    if (!by_stack_pointer) {
        place.position = innermost_of(&place.runner);
        return place;
    }
    place.position = register_of(registers, stack_register);
    // A goroutine's stack is moved as it grows.
    if (goroutine_register)
        place.position -= kp_user_word(place.runner.id + GO_G_STACK_END);
    return place;
}

struct search {
    struct place place;
    __u64 above;
    __u32 depth;
};

// Goes outwards past calls that were left without a return. They stay in the map: a coroutine may
// yet come back to one.
static long find_outer(__u32 index, struct search *search)
{
    const struct span *span = bpf_map_lookup_elem(&spans, &search->place);
    if (span && search->place.position > search->above) {
        search->depth = span->depth + 1;
        return 1;
    }
    search->place.position = span ? span->outer : 0;
    return !span;
}

static __always_inline void keep_fields(const struct place *place);

static __always_inline void open_span(const struct kp_tracer *tracer, void *registers)
{
    struct place place = current_place(registers);
    struct search outer = {{place.runner, innermost_of(&place.runner)}};
    if (!by_stack_pointer)
        place.position--;
    outer.above = place.position;
    KP_BLUR(outer);
    bpf_loop(MOST_DEPTH, find_outer, &outer, 0);

    struct span *span = bpf_map_lookup_elem(&spans, &place);
    if (span)
        count_abandoned(tracer);
    else if (bpf_map_update_elem(&spans, &place, &BLANK, BPF_ANY) == 0)
        span = bpf_map_lookup_elem(&spans, &place);
    if (!span || !set_innermost(&place.runner, place.position)) {
        kp_tracer_miss(tracer);
        return;
    }
    span->outer = outer.place.position;
    span->depth = outer.depth;
    span->goroutine = kp_current_goroutine(tracer->state);
    span->thread = bpf_get_current_pid_tgid();
    span->ids = kp_current_ids(tracer->scope);
    bpf_get_current_comm(span->comm, sizeof(span->comm));
    if (by_stack_pointer)
        span->return_address =
            link_register ? register_of(registers, link_register) : kp_user_word(place.position);
    keep_fields(&place);
    span->counted = event_count && read_thread(&span->readings);
    span->began_ns = bpf_ktime_get_ns();
}
