// A row for each stretch that a goroutine spends without a thread, from probes on the entries of
// the scheduler's functions in Go's runtime/proc.go.
//
// A goroutine's stack can be read only while it runs, so it is taken as each wait begins.
#include "tracer.h"

// Indexes in struct pt_regs.
const volatile __u32 goroutine_register;
const volatile __u32 first_argument;
const volatile __u32 third_argument;

const volatile bool has_reasons;

enum state {
    RUNNABLE,
    PARKED
};

struct wait_row {
    struct kp_row head;
    __u64 blocked;
    __u64 runqueue;
    __u64 waker;
    __u32 state;
    __u32 reason;
};

KP_ROW_TYPE(struct wait_row);

struct goroutine {
    __u64 address;
    __u64 process;
};

// The row of each goroutine that waits. Its `blocked` is 0 until it is woken.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 18);
    __type(key, struct goroutine);
    __type(value, struct wait_row);
} waits SEC(".maps");

// Those that have had any. It takes milliseconds to go through `waits`, which others are spared.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, bool);
} processes SEC(".maps");

static const struct wait_row BLANK;

static __always_inline struct goroutine goroutine_in(const void *registers, __u32 index)
{
    return (struct goroutine){KP_PEEK(__u64, registers, index * sizeof(__u64)),
                              bpf_get_current_pid_tgid() >> 32};
}

// NULL if the wait is not to be traced.
static __always_inline struct wait_row *begin(struct kp_tracer *tracer,
                                              const struct goroutine *goroutine, enum state state)
{
    if (!kp_tracer_find(tracer) || !kp_tracer_watches(tracer))
        return NULL;
    if (!bpf_map_lookup_elem(&processes, &goroutine->process))
        bpf_map_update_elem(&processes, &goroutine->process, &(bool){true}, BPF_ANY);
    bpf_map_update_elem(&waits, goroutine, &BLANK, BPF_ANY);
    struct wait_row *row = bpf_map_lookup_elem(&waits, goroutine);
    if (!row) {
        kp_tracer_miss(tracer);
        return NULL;
    }
    kp_row_sign(tracer->scope, &row->head);
    row->head.goroutine = kp_goroutine_id(goroutine->address);
    row->head.time_ns = bpf_ktime_get_ns();
    row->state = state;
    if (state == RUNNABLE || !has_reasons)
        KP_OMIT(row, reason);
    return row;
}

// gopark(unlockf, lock, reason, ...)
SEC("kprobe")
int on_park(void *registers)
{
    struct kp_tracer tracer;
    struct goroutine goroutine = goroutine_in(registers, goroutine_register);
    struct wait_row *row = begin(&tracer, &goroutine, PARKED);
    if (!row)
        return 0;
    row->reason = KP_PEEK(__u8, registers, third_argument * sizeof(__u64));
    // Go uses a goroutine's struct again, and it has over 256 bytes: so slots are few and distinct.
    __u32 slot = (goroutine.address >> 8) + goroutine.process * 0x9e3779b1;
    struct kp_stack_request request = {row->head.time_ns, slot ?: 1, KP_STACK_USER | KP_STACK_ONCE};
    row->head.stack = kp_tracer_stack(&tracer, registers, request, 0);
    return 0;
}

// goschedImpl(gp, ...) and its like, which run on the scheduler's stack.
SEC("kprobe")
int on_yield(void *registers)
{
    struct kp_tracer tracer;
    struct goroutine goroutine = goroutine_in(registers, first_argument);
    begin(&tracer, &goroutine, RUNNABLE);
    return 0;
}

// ready(gp, ...), which the network poller does without.
SEC("kprobe")
int on_ready(void *registers)
{
    struct kp_tracer tracer;
    struct goroutine goroutine = goroutine_in(registers, first_argument);
    struct wait_row *row = bpf_map_lookup_elem(&waits, &goroutine);
    if (row && row->state == PARKED && kp_tracer_find(&tracer)) {
        row->blocked = bpf_ktime_get_ns() - row->head.time_ns;
        row->waker = kp_current_goroutine(tracer.state);
    }
    return 0;
}

static __always_inline void end(const struct goroutine *goroutine, struct wait_row *row,
                                bool unfinished)
{
    struct kp_tracer tracer;
    row->head.dur_ns = bpf_ktime_get_ns() - row->head.time_ns;
    row->head.unfinished = unfinished;
    if (row->state == PARKED && !row->blocked) {
        row->blocked = row->head.dur_ns;
        if (!unfinished) {
            KP_OMIT(row, blocked);
            KP_OMIT(row, runqueue);
        }
    }
    row->runqueue = row->head.dur_ns - row->blocked;
    if (kp_tracer_find(&tracer) && kp_tracer_wants(&tracer, row->head.dur_ns))
        kp_tracer_send(&tracer, row, sizeof(*row));
    bpf_map_delete_elem(&waits, goroutine);
}

// execute(gp, ...)
SEC("kprobe")
int on_run(void *registers)
{
    struct goroutine goroutine = goroutine_in(registers, first_argument);
    struct wait_row *row = bpf_map_lookup_elem(&waits, &goroutine);
    if (row)
        end(&goroutine, row, false);
    return 0;
}

// Of one process, or with 0 of all.
static long end_unfinished(void *map, const struct goroutine *goroutine, struct wait_row *row,
                           const __u64 *process)
{
    if (!*process || goroutine->process == *process)
        end(goroutine, row, true);
    return 0;
}

// Go never lets the first thread end before the process does.
static __always_inline int end_process(void)
{
    __u64 ids = bpf_get_current_pid_tgid(), process = ids >> 32;
    if (process == (__u32)ids && bpf_map_delete_elem(&processes, &process) == 0)
        bpf_for_each_map_elem(&waits, end_unfinished, &process, 0);
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(void)
{
    return end_process();
}

SEC("raw_tp/sched_process_exec")
int on_exec(void)
{
    return end_process();
}

SEC("raw_tp")
int report_rest(void)
{
    bpf_for_each_map_elem(&waits, end_unfinished, &(__u64){0}, 0);
    return 0;
}
