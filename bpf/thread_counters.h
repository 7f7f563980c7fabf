// Gives each thread that asks its own share of counters that count whole CPUs.
#pragma once

#include "spans.h"
#include "tracer.h"

const volatile __u32 event_count;
// A bit for each event that is the context switch itself, which the kernel counts only after its
// tracepoint, as the next thread's.
const volatile __u32 switch_events;

// At cpu * KP_SPAN_MAX_EVENTS + event.
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, KP_SCOPE_MAX_CPUS *KP_SPAN_MAX_EVENTS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counters SEC(".maps");

struct readings {
    __u64 counts[KP_SPAN_MAX_EVENTS];
    // Grows whenever an event goes uncounted, so a change of it spoils the change of the count.
    __u32 gaps[KP_SPAN_MAX_EVENTS];
};

struct share {
    // While the thread runs, its readings are these plus its CPU's. Else they are these alone.
    struct readings offsets;
    __u64 switches;
    bool away;
};

// By the kernel's tid.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 65536);
    __type(key, __u32);
    __type(value, struct share);
} shares SEC(".maps");

// Adds this CPU's readings, or with a `sign` of -1 takes them away.
KP_VERIFIED_ONCE int add_cpu_readings(struct readings *to, __s64 sign)
{
    for (__u32 event = 0; to && event < event_count && event < KP_SPAN_MAX_EVENTS; event++) {
        struct bpf_perf_event_value value;
        __u64 index = bpf_get_smp_processor_id() * KP_SPAN_MAX_EVENTS + event;
        if (switch_events >> event & 1)
            continue;
        if (bpf_perf_event_read_value(&counters, index, &value, sizeof(value)) != 0)
            value.enabled = bpf_ktime_get_ns();
        to->counts[event] += sign * value.counter;
        to->gaps[event] += sign * (value.enabled - value.running);
    }
    return 0;
}

// For when a switch went unreported.
static __always_inline void spoil(struct share *share)
{
    for (__u32 event = 0; event < KP_SPAN_MAX_EVENTS; event++)
        share->offsets.gaps[event]++;
}

static __always_inline void share_leave(__u32 tid)
{
    struct share *share = bpf_map_lookup_elem(&shares, &tid);
    if (!share)
        return;
    if (share->away)
        spoil(share);
    add_cpu_readings(&share->offsets, 1);
    for (__u32 event = 0; event < KP_SPAN_MAX_EVENTS; event++)
        share->offsets.counts[event] += switch_events >> event & 1;
    share->switches++;
    share->away = true;
}

// `surely` if the thread is known to have been away.
static __always_inline void share_resume(__u32 tid, bool surely)
{
    struct share *share = bpf_map_lookup_elem(&shares, &tid);
    if (share && share->away) {
        add_cpu_readings(&share->offsets, -1);
        share->away = false;
    } else if (share && surely) {
        spoil(share);
    }
}

// The current thread's readings. False if they cannot be had.
static __always_inline bool read_thread(struct readings *into)
{
    __u32 tid = bpf_get_current_pid_tgid();
    volatile struct share *share = bpf_map_lookup_elem(&shares, &tid);
    if (!share) {
        static const struct share blank;
        bpf_map_update_elem(&shares, &tid, &blank, BPF_NOEXIST);
        share = bpf_map_lookup_elem(&shares, &tid);
    }
    // A uprobe's program can be preempted.
    for (int attempt = 0; share && attempt < 3; attempt++) {
        __u64 switches = share->switches;
        barrier();
        *into = ((struct share *)share)->offsets;
        add_cpu_readings(into, 1);
        if (share->switches == switches)
            return !share->away;
    }
    return false;
}
