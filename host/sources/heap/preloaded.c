// The heap source on the preloaded library: puts its records in order, and unwinds their dumps.
#include "base/buffer.h"
#include "base/clock.h"
#include "resolve/pump.h"
#include "sources/heap/heap.h"
#include "sources/heap/inbox.h"

#include <linux/perf_event.h>

enum {
    USUAL_RING_BYTES = 32 << 20,
    STACK_TOKEN = 1,
};

// The registers of struct kp_heap_caller, by asm/perf_regs.h.
#define SITE_REGISTERS (KP_ARCH_HOST == KP_ARCH_ARM64 ? UINT64_C(0xd) << 29 : UINT64_C(0x7) << 6)

struct preloaded {
    struct kp_heap_source heap;
    struct kp_inbox inbox;
    struct kp_resolver resolver;
    struct kp_pump pump;
    struct kp_buffer held_back; // the records from after the watermark
    uint64_t lost;
    uint64_t untraced;
};

struct queued {
    uint64_t time_ns;
    struct kp_channel_record *record;
};

typedef KP_VEC(struct queued) queue;

static struct preloaded *unwrap(const struct kp_source *source)
{
    return KP_CONTAINER(source, struct preloaded, heap.source);
}

static void apply(struct preloaded *self, struct kp_channel_record *record)
{
    struct kp_row *head = &record->event.head;
    if ((self->heap.source.end_ns && head->time_ns > self->heap.source.end_ns) ||
        (pid_t)head->pid <= 0 || (pid_t)head->tid <= 0)
        return;
    head->stack = 0;
    if (record->site.sp) {
        const struct kp_thread *thread = kp_model_thread(self->resolver.model, (pid_t)head->pid,
                                                         (pid_t)head->tid, head->time_ns);
        memcpy(head->comm, thread->comm, sizeof(head->comm));
    }
    if (record->site.sp && self->inbox.channel->wants_stack) {
        const uint64_t registers[] = {record->site.fp, record->site.sp, record->site.pc};
        struct kp_stack_dump dump = {.register_abi = PERF_SAMPLE_REGS_ABI_64,
                                     .register_mask = SITE_REGISTERS,
                                     .registers = registers,
                                     .bytes = record + 1,
                                     .size = record->size - sizeof(*record),
                                     .limit = KP_CHANNEL_DUMP_BYTES};
        struct kp_raw_stack raw = {.pid = (pid_t)head->pid,
                                   .tid = (pid_t)head->tid,
                                   .time_ns = head->time_ns,
                                   .dump = &dump,
                                   .ip = record->site.pc,
                                   .mode = KP_MODE_USER};
        kp_tracker_add_stack(self->heap.tracker, head->stack = STACK_TOKEN, &self->resolver, &raw,
                             KP_CALL_BYTES);
    }
    kp_tracker_apply(self->heap.tracker, &record->event);
}

// Returns whether they came in order.
static bool enqueue(queue *records, char *bytes, size_t size)
{
    bool in_order = true;
    for (size_t at = 0; at < size;) {
        struct kp_channel_record *record = (void *)(bytes + at);
        uint64_t time_ns = record->event.head.time_ns;
        in_order &= records->count == 0 || records->items[records->count - 1].time_ns <= time_ns;
        KP_VEC_PUSH(records, (struct queued){time_ns, record});
        at += record->size;
    }
    return in_order;
}

static int by_time(const void *left, const void *right)
{
    const struct queued *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->record > b->record) - (a->record < b->record);
}

// A writer may be late with a record, but has written it before it does anything that depends on
// it.
static void decode(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns)
{
    struct preloaded *self = KP_CONTAINER(pump, struct preloaded, pump);
    KP_AUTO_BUFFER struct kp_buffer due = self->held_back;
    self->held_back = (struct kp_buffer){0};
    queue records = {0};
    bool in_order = enqueue(&records, due.bytes, due.size);
    for (struct kp_chunk *chunk = chunks->first; chunk; chunk = chunk->next)
        in_order &= enqueue(&records, chunk->bytes, chunk->size);
    if (!in_order)
        KP_VEC_SORT(&records, by_time);
    uint64_t now_ns = kp_now_ns();
    KP_VEC_EACH (queued, &records) {
        // One from the future is of a process in another time namespace, and would wait for ever.
        if (queued->time_ns > now_ns)
            self->inbox.channel->lost++;
        else if (queued->time_ns < watermark_ns)
            apply(self, queued->record);
        else
            kp_buffer_append(&self->held_back, queued->record, queued->record->size);
    }
    KP_VEC_FREE(&records);
    kp_chunks_free(chunks);
    kp_tracker_reap(self->heap.tracker, &self->resolver, watermark_ns);
    self->lost = self->inbox.channel->lost;
    self->untraced = self->inbox.channel->untraced;
}

static void pump(struct kp_source *source)
{
    kp_pump_run(&unwrap(source)->pump);
}

static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    struct preloaded *self = unwrap(source);
    if (self->inbox.is_behind)
        kp_pump_run(&self->pump);
    kp_pump_catch_up(&self->pump, lag_ns);
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    return kp_tracker_read(kp_heap_tracker(source), take);
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    (void)err;
    unwrap(source)->inbox.channel->is_enabled = on;
    return true;
}

static void let_go(struct preloaded *self)
{
    kp_inbox_close(&self->inbox);
    kp_resolver_close(&self->resolver);
    kp_buffer_free(&self->held_back);
}

static void stop(struct kp_source *source)
{
    struct preloaded *self = unwrap(source);
    uint64_t now_ns = kp_now_ns();
    source->end_ns = source->end_ns ? KP_MIN(source->end_ns, now_ns) : now_ns;
    self->inbox.channel->is_enabled = false;
    kp_pump_run(&self->pump);
    catch_up(source, 0);
    let_go(self);
    kp_tracker_finish(self->heap.tracker, source->end_ns);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct preloaded *self = unwrap(source);
    kp_tracker_report(self->heap.tracker, visit, context);
    visit("lost", (double)self->lost, context);
    visit("untraced", (double)self->untraced, context);
    visit("lost_mappings", (double)self->resolver.lost_mappings, context);
}

static void free_source(struct kp_source *source)
{
    struct preloaded *self = unwrap(source);
    let_go(self);
    kp_tracker_free(self->heap.tracker);
    free(self);
}

static const struct kp_source_ops OPS = {
    .pump = pump,
    .catch_up = catch_up,
    .read = read_rows,
    .enable = enable,
    .stop = stop,
    .stats = report_stats,
    .free = free_source,
};

struct kp_source *kp_heap_preload(const struct kp_heap_request *request, struct kp_launch *launch,
                                  struct kp_error *err)
{
    const struct kp_ring_request *ring = &request->ring;
    struct preloaded *self = KP_NEW(struct preloaded);
    self->heap.source.ops = &OPS;
    self->heap.tracker = kp_tracker_new(request->period, request->min_dur_ns, request->has_stacks);
    // An exact count makes the writers wait, so a long queue would only take memory.
    self->inbox.feed.memory =
        request->period == 1 ? KP_MIN(ring->memory, USUAL_RING_BYTES) : ring->memory;
    self->pump =
        (struct kp_pump){.feed = &self->inbox.feed, .resolver = &self->resolver, .decode = decode};
    if (kp_resolver_follow(&self->resolver, ring->target, KP_FOLLOW_CODE, ring->symbols, err) &&
        kp_inbox_open(&self->inbox, ring->ring_bytes ? ring->ring_bytes : USUAL_RING_BYTES,
                      request->period, request->has_stacks, launch, err))
        return &self->heap.source;
    free_source(&self->heap.source);
    return NULL;
}
