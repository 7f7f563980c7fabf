#include "sources/spe/live.h"

#include "resolve/pump.h"
#include "sources/spe/capture.h"

#include <sys/stat.h>

#define ROOT_PID_NAMESPACE 0xeffffffcU

struct queue {
    struct kp_chunks waiting;
    struct kp_chunk *in_use; // by the trace
};

struct live {
    struct kp_source source;
    struct kp_spe_request request; // without its strings; it holds the target
    struct kp_spe_events events;
    struct kp_spe_capture capture;
    struct kp_pump pump;

    uint32_t queue_count;
    struct queue *queues;
    bool foreign_contexts;
    struct kp_spe_trace *trace;
    struct kp_resolver resolver;
    struct kp_spe_rows *rows;
};

static struct live *live_of(struct kp_source *source)
{
    return KP_CONTAINER(source, struct live, source);
}

static void release_chunk(struct queue *queue)
{
    if (queue->in_use)
        kp_chunk_free(queue->in_use);
    queue->in_use = NULL;
}

static bool fetch(void *context, uint32_t buffer, struct kp_spe_piece *piece)
{
    struct live *live = context;
    struct queue *queue = &live->queues[buffer];
    release_chunk(queue);
    queue->in_use = kp_chunks_pop(&queue->waiting);
    if (queue->in_use) {
        *piece = kp_spe_chunk_piece(queue->in_use);
        piece->foreign_contexts = live->foreign_contexts;
    }
    return queue->in_use;
}

static void decode(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns)
{
    struct live *live = KP_CONTAINER(pump, struct live, pump);
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks));)
        kp_chunks_push(&live->queues[chunk->queue].waiting, chunk);
    if (live->source.end_ns)
        watermark_ns = KP_MIN(watermark_ns, live->source.end_ns);
    kp_spe_trace_wake(live->trace);
    kp_spe_rows_add(live->rows, live->trace, &live->resolver, watermark_ns, SIZE_MAX);
}

static void discard(struct kp_pump *pump)
{
    struct live *live = KP_CONTAINER(pump, struct live, pump);
    for (uint32_t i = 0; i < live->queue_count; i++)
        kp_chunks_free(&live->queues[i].waiting);
}

static void pump(struct kp_source *source)
{
    kp_pump_run(&live_of(source)->pump);
}

static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    // A flush leaves no CPU's records on their way, so there is no need to lag.
    (void)lag_ns;
    struct live *live = live_of(source);
    kp_spe_capture_flush(&live->capture);
    kp_pump_decode(&live->pump, 0);
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    return kp_spe_rows_read(live_of(source)->rows, take);
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    struct live *live = live_of(source);
    if (!live->request.target->held) {
        kp_spe_capture_enable(&live->capture, on);
        return true;
    }
    kp_spe_capture_close(&live->capture);
    live->request.paused = !on;
    return kp_spe_capture_open(&live->capture, &live->events, &live->request, err);
}

static void let_go_of_kernel(struct live *live)
{
    kp_spe_capture_close(&live->capture);
    kp_resolver_close(&live->resolver);
    discard(&live->pump);
    for (uint32_t i = 0; i < live->queue_count; i++)
        release_chunk(&live->queues[i]);
}

static void stop(struct kp_source *source)
{
    struct live *live = live_of(source);
    kp_spe_capture_enable(&live->capture, false);
    catch_up(source, 0);
    let_go_of_kernel(live);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct live *live = live_of(source);
    kp_spe_rows_report(live->rows, live->trace, kp_spe_capture_troubles(&live->capture), visit,
                       context);
    visit("time_off", (double)live->capture.off_ns, context);
    visit("lost_mappings", (double)live->resolver.lost_mappings, context);
    if (live->request.keep_ns)
        visit("history_short_by", (double)kp_collector_short_by(&live->capture.feed), context);
}

static void free_live(struct kp_source *source)
{
    struct live *live = live_of(source);
    let_go_of_kernel(live);
    kp_spe_rows_free(live->rows);
    kp_spe_trace_free(live->trace);
    kp_spe_events_free(&live->events);
    kp_target_release(live->request.target);
    free(live->queues);
    free(live);
}

static const struct kp_source_ops OPS = {
    .pump = pump,
    .catch_up = catch_up,
    .read = read_rows,
    .enable = enable,
    .stop = stop,
    .stats = report_stats,
    .free = free_live,
};

static bool is_targets(void *target, const struct kp_spe_digest *record)
{
    return kp_sideband_includes(((struct kp_target *)target)->sideband, record->tid, record->time);
}

static void prepare_decoding(struct live *live)
{
    KP_VEC(struct kp_spe_origin) origins = {0};
    KP_CPUSET_EACH (cpu, &live->events.cpus)
        KP_VEC_PUSH(&origins,
                    (struct kp_spe_origin){cpu, kp_spe_machine_midr(&live->events.machine, cpu)});
    live->queue_count = (uint32_t)origins.count;
    live->queues = kp_alloc(origins.count, sizeof(*live->queues));
    live->trace = kp_spe_trace_new(live->queue_count, fetch, live);
    if (live->capture.fanout.is_widened)
        kp_spe_trace_filter(live->trace, is_targets, live->request.target);
    live->rows = kp_spe_rows_new(origins.items, origins.count, true, live->request.left_out);
    KP_VEC_FREE(&origins);

    struct stat pids;
    live->foreign_contexts =
        stat("/proc/self/ns/pid", &pids) == 0 && pids.st_ino != ROOT_PID_NAMESPACE;
}

struct kp_source *kp_spe_open(const struct kp_spe_request *request, struct kp_error *err)
{
    struct live *live = KP_NEW(struct live);
    live->source.ops = &OPS;
    live->pump = (struct kp_pump){.feed = &live->capture.feed,
                                  .resolver = &live->resolver,
                                  .decode = decode,
                                  .discard = discard};
    live->request = *request;
    live->request.event = live->request.symbols = NULL;
    kp_target_retain(request->target);
    if (kp_spe_events_resolve(&live->events, request, err) &&
        kp_resolver_follow(&live->resolver, request->target, KP_FOLLOW_DATA, request->symbols,
                           err) &&
        kp_spe_capture_open(&live->capture, &live->events, request, err)) {
        prepare_decoding(live);
        return &live->source;
    }
    free_live(&live->source);
    return NULL;
}

const struct kp_spe_events *kp_spe_events_of(const struct kp_source *source)
{
    return &KP_CONTAINER(source, const struct live, source)->events;
}
