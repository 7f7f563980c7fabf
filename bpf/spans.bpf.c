// A row for each call of a function, or for each stretch between two probe points.
#include "live_spans.h"
#include "span_fields.h"

// By their numbers: those that, unhandled, are ignored or only stop a process.
#define HARMLESS_SIGNALS 0x10fe0000ULL

// In a row's `missing`, of its first event.
#define EVENT_BITS 3U

const volatile bool ends_and_begins; // the two points are the same

struct span_row {
    struct kp_row head;
    __u64 event1, event2, event3, event4, event5, event6, event7, event8;
    __u32 depth;
    bool partial;
};

KP_ROW_TYPE(struct span_row);
_Static_assert(sizeof(struct span_row) == sizeof(struct kp_row) + KP_SPAN_OWN_BYTES, "");

static __always_inline void describe(struct span_row *row, const struct span *span, __u64 now)
{
    __builtin_memset(row, 0, sizeof(*row));
    row->head.time_ns = span->began_ns;
    row->head.dur_ns = now - span->began_ns;
    row->head.pid = span->ids >> 32;
    row->head.tid = span->ids;
    row->head.goroutine = span->goroutine;
    __builtin_memcpy(row->head.comm, span->comm, sizeof(row->head.comm));
    row->depth = span->depth;
    row->head.missing = (1 << 2 * KP_SPAN_MAX_EVENTS) - 1;
}

// Fills in each event that was counted throughout.
KP_VERIFIED_ONCE int add_events(struct span_row *row, const struct span *span)
{
    struct readings end = {0};
    if (!row || !span || !span->counted || (__u32)bpf_get_current_pid_tgid() != span->thread ||
        !read_thread(&end))
        return 0;
    __u64 *counts = &row->event1;
    for (__u32 event = 0; event < event_count && event < KP_SPAN_MAX_EVENTS; event++) {
        counts[event] = end.counts[event] - span->readings.counts[event];
        if (end.gaps[event] == span->readings.gaps[event])
            row->head.missing &= ~(EVENT_BITS << 2 * event);
    }
    return 0;
}

// A call that outlives the one it seemed to be inside is another coroutine's, on a lower stack.
static __always_inline bool has_outlived_outer(const struct place *place, const struct span *span)
{
    if (!by_stack_pointer || !span->outer)
        return false;
    const struct span *outer =
        bpf_map_lookup_elem(&spans, &(struct place){place->runner, span->outer});
    return !outer || outer->began_ns > span->began_ns;
}

struct ending {
    __u64 now;
    __u64 stack;
    bool partial;
};

// A frame that holds a row is too large to ask for a stack from.
static __noinline int send_closed(const struct kp_tracer *tracer, const struct place *place,
                                  const struct span *span, const struct ending *ending)
{
    struct span_row row;
    describe(&row, span, ending->now);
    row.partial = ending->partial;
    if (has_outlived_outer(place, span))
        row.depth = 0;
    if (event_count)
        add_events(&row, span);
    row.head.stack = ending->stack;
    send_span(tracer, &row.head, sizeof(row), place, !ending->partial);
    return 0;
}

static __always_inline void close_span(const struct kp_tracer *tracer, void *context,
                                       const struct place *place, bool partial)
{
    struct ending ending = {bpf_ktime_get_ns(), .partial = partial};
    const struct span *span = bpf_map_lookup_elem(&spans, place);
    if (!span)
        return;
    if (kp_tracer_wants(tracer, ending.now - span->began_ns)) {
        struct kp_stack_request request = {ending.now, bpf_get_current_pid_tgid(),
                                           KP_STACK_USER | KP_STACK_ONCE};
        ending.stack = kp_tracer_stack(tracer, context, request, 0);
        send_closed(tracer, place, span, &ending);
    }
    set_innermost(&place->runner, span->outer);
    forget_span(place);
}

static __noinline int begin(void *context)
{
    struct kp_tracer tracer;
    if (kp_tracer_find(&tracer) && kp_tracer_watches(&tracer))
        open_span(&tracer, context);
    return 0;
}

static __always_inline int end(void *context, __u64 popped, bool partial)
{
    struct kp_tracer tracer;
    if (!kp_tracer_find(&tracer) || !kp_tracer_follows(&tracer))
        return 0;
    struct place place = current_place(context);
    place.position -= popped;
    close_span(&tracer, context, &place, partial);
    return ends_and_begins ? begin(context) : 0;
}

// The host loads those that suit the points. Each gives 1 where 0 would hide a tracepoint from
// perf.
#define PROGRAMS_FOR(section, name, result)         \
    SEC(section) int begin_at_##name(void *context) \
    {                                               \
        return begin(context) + (result);           \
    }                                               \
    SEC(section) int end_at_##name(void *context)   \
    {                                               \
        return end(context, 0, false) + (result);   \
    }

PROGRAMS_FOR("kprobe", probe, 0)
PROGRAMS_FOR("tracepoint", tracepoint, 1)
PROGRAMS_FOR("raw_tracepoint", raw, 0)

// Whether the instruction at an address is a uprobe's breakpoint: INT3, or BRK #5.
static __always_inline bool is_probed(__u64 address)
{
    __u32 code = 0;
    bpf_probe_read_user(&code, link_register ? sizeof(code) : 1, (void *)address);
    return code == (link_register ? 0xd42000a0 : 0xcc);
}

// At a tail call that cannot be followed. The span goes on if its caller will report the return.
SEC("kprobe")
int end_at_jump(void *context)
{
    struct place place = current_place(context);
    const struct span *span = bpf_map_lookup_elem(&spans, &place);
    return span && !is_probed(span->return_address) ? end(context, 0, true) : 0;
}

// How far a return moves the stack pointer.
#define POPPED (link_register ? 0 : sizeof(__u64))

// At the instruction after a call. A branch or a longjmp may lead there too, long after the call
// was left, but on x86 any other call has then overwritten the return address.
SEC("kprobe")
int end_in_caller(void *context)
{
    struct place place = current_place(context);
    place.position -= POPPED;
    const struct span *span = bpf_map_lookup_elem(&spans, &place);
    __u64 here = register_of(context, ip_register);
    if (!span || span->return_address != here ||
        (!link_register && kp_user_word(place.position) != here))
        return 0;
    return end(context, POPPED, false);
}

// From the kernel's own return probe.
SEC("kprobe")
int end_after_return(void *context)
{
    return end(context, POPPED, false);
}

// The way outwards through a runner's open spans, for the last time.
struct farewell {
    struct place place;
    __u64 now;
    __u64 stack;
};

static long send_unfinished(__u32 index, struct farewell *farewell)
{
    struct kp_tracer tracer;
    const struct span *span = bpf_map_lookup_elem(&spans, &farewell->place);
    if (!span || !kp_tracer_find(&tracer))
        return 1;
    if (kp_tracer_wants(&tracer, farewell->now - span->began_ns)) {
        struct span_row row;
        describe(&row, span, farewell->now);
        row.head.unfinished = true;
        row.head.stack = farewell->stack;
        send_span(&tracer, &row.head, sizeof(row), &farewell->place, false);
    }
    __u64 outer = span->outer;
    forget_span(&farewell->place);
    farewell->place.position = outer;
    return 0;
}

// The programs that end spans are all of one type, which need not be that of on_signal.
KP_TAKER_MAP(signal_taker_map);

// The stack of each row is where the thread is now.
static __always_inline void report_thread(void *context, struct task_struct *task, bool is_current)
{
    struct kp_tracer tracer;
    __u32 tid = KP_FIELD(task, pid);
    struct farewell farewell = {.place.runner = {tid, KP_FIELD(task, tgid)},
                                .now = bpf_ktime_get_ns()};
    farewell.place.position = innermost_of(&farewell.place.runner);
    if (!farewell.place.position || !kp_tracer_find(&tracer))
        return;
    if (by_stack_pointer)
        skip_abandoned(&farewell.place, task, is_current);
    tracer.taker = &signal_taker_map;
    struct kp_stack_request request = {farewell.now, tid, KP_STACK_USER};
    farewell.stack = kp_tracer_stack(&tracer, context, request, is_current ? 0 : task);
    bpf_loop(MOST_DEPTH, send_unfinished, &farewell, 0);
}

// A thread that a signal is about to end still has its memory.
SEC("raw_tp/signal_deliver")
int on_signal(struct bpf_raw_tracepoint_args *event)
{
    bool is_handled = KP_PEEK(__u64, event->args[2], 0);
    __u32 signal = event->args[0];
    if (!is_handled && (signal >= 64 || !(HARMLESS_SIGNALS >> signal & 1)))
        report_thread(event, bpf_get_current_task_btf(), true);
    return 0;
}

static long abandon(__u32 index, struct place *place)
{
    struct kp_tracer tracer;
    const struct span *span = bpf_map_lookup_elem(&spans, place);
    if (!span || !kp_tracer_find(&tracer))
        return 1;
    __u64 outer = span->outer;
    forget_span(place);
    count_abandoned(&tracer);
    place->position = outer;
    return 0;
}

static __always_inline int forget_current(void)
{
    __u64 ids = bpf_get_current_pid_tgid();
    struct place place = {{(__u32)ids, ids >> 32}};
    place.position = innermost_of(&place.runner);
    bpf_loop(MOST_DEPTH, abandon, &place, 0);
    set_innermost(&place.runner, 0);
    bpf_map_delete_elem(&shares, &(__u32){ids});
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(void)
{
    return forget_current();
}

SEC("raw_tp/sched_process_exec")
int on_exec(void)
{
    return forget_current();
}

SEC("raw_tp/sched_switch")
int on_switch(struct bpf_raw_tracepoint_args *event)
{
    share_leave(bpf_get_current_pid_tgid());
    share_resume(BPF_CORE_READ((struct task_struct *)event->args[2], pid), true);
    return 0;
}

// Makes up for a switch that went unreported.
SEC("?raw_tp/sched_exit_tp")
int on_resume(void)
{
    share_resume(bpf_get_current_pid_tgid(), false);
    return 0;
}

SEC(KP_EACH_TASK)
int report_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (task)
        report_thread(context, task, false);
    return 0;
}

#if !KP_BASELINE
static long report_goroutine(void *map, const struct runner *runner, const __u64 *position,
                             void *unused)
{
    struct farewell farewell = {{*runner, *position}, bpf_ktime_get_ns()};
    bpf_loop(MOST_DEPTH, send_unfinished, &farewell, 0);
    return 0;
}

static long count_leftover(void *map, const void *place, const void *span, void *unused)
{
    struct kp_tracer tracer;
    if (kp_tracer_find(&tracer))
        count_abandoned(&tracer);
    return 0;
}

SEC("raw_tp")
int report_rest(void)
{
    if (goroutine_register)
        bpf_for_each_map_elem(&innermost, report_goroutine, 0, 0);
    bpf_for_each_map_elem(&spans, count_leftover, 0, 0);
    return 0;
}
#endif
