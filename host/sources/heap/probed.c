// The heap source on uprobes: a tracer whose records go to the tracker.
#include "base/clock.h"
#include "bpf/walker.h"
#include "sources/heap/heap.h"

struct probed {
    struct kp_heap_source heap;
    struct kp_ring_sink sink;
    struct kp_source *tracer;
};

static struct probed *unwrap(const struct kp_source *source)
{
    return KP_CONTAINER(source, struct probed, heap.source);
}

static void add_record(struct kp_ring_sink *sink, const struct kp_row *record, size_t size)
{
    struct probed *self = KP_CONTAINER(sink, struct probed, sink);
    uint64_t end_ns = self->heap.source.end_ns;
    struct kp_parsed_stack stack;
    if (end_ns && record->time_ns > end_ns)
        return;
    if (record->kind == KP_RECORD_ROW && size >= sizeof(struct kp_heap_event))
        kp_tracker_apply(self->heap.tracker, (const void *)record);
    else if (record->kind == KP_RECORD_STACK && kp_walker_parse(record, size, &stack))
        kp_tracker_add_stack(self->heap.tracker, record->stack, self->tracer->resolver, &stack.raw,
                             0);
}

static void reach(struct kp_ring_sink *sink, uint64_t watermark_ns)
{
    struct probed *self = KP_CONTAINER(sink, struct probed, sink);
    kp_tracker_reap(self->heap.tracker, self->tracer->resolver, watermark_ns);
}

static void pump(struct kp_source *source)
{
    unwrap(source)->tracer->ops->pump(unwrap(source)->tracer);
}

static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    unwrap(source)->tracer->ops->catch_up(unwrap(source)->tracer, lag_ns);
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    return kp_tracker_read(kp_heap_tracker(source), take);
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    return unwrap(source)->tracer->ops->enable(unwrap(source)->tracer, on, err);
}

static void stop(struct kp_source *source)
{
    unwrap(source)->tracer->ops->stop(unwrap(source)->tracer);
    uint64_t now_ns = kp_now_ns();
    kp_tracker_finish(kp_heap_tracker(source),
                      source->end_ns ? KP_MIN(source->end_ns, now_ns) : now_ns);
}

// The tracker's totals replace those of the tracer, which makes no rows.
static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    unwrap(source)->tracer->ops->stats(unwrap(source)->tracer, visit, context);
    kp_tracker_report(kp_heap_tracker(source), visit, context);
}

static void free_source(struct kp_source *source)
{
    struct probed *self = unwrap(source);
    if (self->tracer)
        self->tracer->ops->free(self->tracer);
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

struct kp_source *kp_heap_probe(const struct kp_heap_request *request, const struct kp_bpf **bpf,
                                struct kp_error *err)
{
    // It has the tracer join the walker and follow the target's code.
    static const struct kp_record_field STACK = {
        .name = "stack", .type = KP_FIELD_STACK, .size = 8};
    struct probed *self = KP_NEW(struct probed);
    self->heap.source.ops = &OPS;
    self->heap.tracker = kp_tracker_new(request->period, request->min_dur_ns, request->has_stacks);
    self->sink = (struct kp_ring_sink){add_record, reach};

    const struct kp_tracer_setting settings[] = {
        {"period", &(int64_t){(int64_t)request->period}, 1},
        {"wants_stack", &(int64_t){request->has_stacks}, 1},
        {"is_arm64", &(int64_t){KP_ARCH_HOST == KP_ARCH_ARM64}, 1},
    };
    struct kp_tracer_request tracer = {.object = "heap",
                                       .ring = request->ring,
                                       .settings = settings,
                                       .setting_count = KP_COUNT(settings)};
    tracer.ring.fields = &STACK;
    tracer.ring.field_count = request->has_stacks;
    tracer.ring.sink = &self->sink;
    self->tracer = kp_tracer_open(&tracer, bpf, err);
    if (self->tracer)
        return &self->heap.source;
    free_source(&self->heap.source);
    return NULL;
}
