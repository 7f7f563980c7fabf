// Says who is waking a thread. In an interrupt the current task is only a bystander, and programs
// cannot ask whether they are in one, so these follow each CPU in and out of them.
#pragma once

#include "tracer.h"

enum {
    TIMER_SOFTIRQ = 1,
    NET_RX_SOFTIRQ = 3,
    HRTIMER_SOFTIRQ = 8
};

enum cause {
    BY_TASK,
    BY_INTERRUPT,
    BY_TIMER
};

struct waker {
    __u64 ids; // as from kp_current_ids; 0 for what is no task
    char comm[16];
};

// Each is an `enum cause` while that kind of handler runs.
struct interrupts {
    __u8 device;
    __u8 call; // from another CPU, or irq_work
    __u8 timer;
    __u8 soft;
    bool sent; // the task has queued a packet for this machine, and delivers it itself
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct interrupts);
} interrupts_map SEC(".maps");

static __always_inline struct interrupts *interrupts(void)
{
    __u32 only = 0;
    return bpf_map_lookup_elem(&interrupts_map, &only);
}

// For a context switch, which no handler lasts through.
static __always_inline void forget_interrupts(void)
{
    struct interrupts *now = interrupts();
    if (now)
        *now = (struct interrupts){0};
}

static __always_inline enum cause innermost(const struct interrupts *now)
{
    if (now->timer)
        return now->timer;
    return now->device ?: now->call ?: now->soft;
}

static __always_inline void identify_waker(const struct kp_tracer *tracer, struct waker *waker)
{
    const struct interrupts *now = interrupts();
    enum cause cause = now ? innermost(now) : BY_TASK;
    bool is_idle = (__u32)bpf_get_current_pid_tgid() == 0;
    if (cause == BY_TIMER) {
        *waker = (struct waker){.comm = "[timer]"};
    } else if (cause == BY_INTERRUPT || is_idle) {
        *waker = (struct waker){.comm = "[interrupt]"};
    } else {
        waker->ids = kp_current_ids(tracer->scope);
        bpf_get_current_comm(waker->comm, sizeof(waker->comm));
    }
}

#define NOTE_AT(tracepoint, field, value)      \
    SEC("?raw_tp/" #tracepoint)                \
    int on_##tracepoint(void)                  \
    {                                          \
        struct interrupts *now = interrupts(); \
        if (now)                               \
            now->field = (value);              \
        return 0;                              \
    }

NOTE_AT(irq_handler_entry, device, BY_INTERRUPT)
NOTE_AT(irq_handler_exit, device, BY_TASK)
// x86 has the first three pairs, and arm64 the last.
NOTE_AT(call_function_entry, call, BY_INTERRUPT)
NOTE_AT(call_function_exit, call, BY_TASK)
NOTE_AT(call_function_single_entry, call, BY_INTERRUPT)
NOTE_AT(call_function_single_exit, call, BY_TASK)
NOTE_AT(irq_work_entry, call, BY_INTERRUPT)
NOTE_AT(irq_work_exit, call, BY_TASK)
NOTE_AT(ipi_entry, call, BY_INTERRUPT)
NOTE_AT(ipi_exit, call, BY_TASK)

NOTE_AT(hrtimer_expire_entry, timer, BY_TIMER)
NOTE_AT(hrtimer_expire_exit, timer, BY_TASK)
NOTE_AT(netif_rx, sent, innermost(now) == BY_TASK)

SEC("raw_tp/softirq_entry")
int on_softirq_entry(struct bpf_raw_tracepoint_args *event)
{
    struct interrupts *now = interrupts();
    __u32 kind = event->args[0];
    if (!now)
        return 0;
    if (kind == NET_RX_SOFTIRQ) {
        now->soft = now->sent ? BY_TASK : BY_INTERRUPT;
        now->sent = false;
    } else {
        now->soft = kind == TIMER_SOFTIRQ || kind == HRTIMER_SOFTIRQ ? BY_TIMER : BY_INTERRUPT;
    }
    return 0;
}

NOTE_AT(softirq_exit, soft, BY_TASK)
