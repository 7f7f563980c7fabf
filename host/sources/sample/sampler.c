#include "sources/sample/sampler.h"

#include "base/clock.h"
#include "collect/merge.h"
#include "perf/streams.h"
#include "resolve/pump.h"
#include "sources/sample/rows.h"

#define FORGET_EVERY_NS (5 * KP_NS_PER_S)

struct sampler {
    struct kp_source source;
    struct kp_target *target;
    struct kp_sample_group group;
    struct kp_rings rings;
    struct kp_fanout fanout;
    struct kp_feed feed;
    struct kp_pump pump;
    struct kp_merge merge;

    struct kp_resolver resolver;
    struct kp_streams streams;
    uint64_t *changes; // one for each of the group's events
    uint64_t forgotten_ns;
    struct kp_rows *rows;
    struct kp_rows_event *event;

    // The events' own count of losses, when it was last read, by cause.
    uint64_t lost_in_rings;
    uint64_t discarded;
    uint64_t lost_otherwise;
    uint64_t throttled;
};

static struct sampler *sampler_of(struct kp_source *source)
{
    return KP_CONTAINER(source, struct sampler, source);
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    (void)now_ns;
    struct sampler *sampler = KP_CONTAINER(feed, struct sampler, feed);
    kp_rings_drain(&sampler->rings, &sampler->group.layout, room, out);
}

static void decode_sample(struct sampler *sampler, const struct perf_event_header *record)
{
    struct kp_sample sample;
    bool reads = sampler->group.events.count > 1;
    if (!kp_parse_sample(&sampler->group.layout, record, &sample) ||
        (reads && sample.values.count != sampler->group.events.count)) {
        sampler->lost_otherwise++;
        return;
    }
    if (sampler->source.end_ns && sample.time_ns > sampler->source.end_ns)
        return;
    if (sampler->fanout.is_widened &&
        !kp_sideband_includes(sampler->resolver.sideband.sideband, sample.tid, sample.time_ns))
        return;
    const struct kp_thread *thread =
        kp_model_thread(sampler->resolver.model, sample.pid, sample.tid, sample.time_ns);
    if (sampler->fanout.may_overlap && !kp_streams_owns(&sampler->streams, &sample, thread))
        return;
    if (reads)
        kp_streams_changes(&sampler->streams, &sample, sampler->target->kind == KP_TARGET_TASKS,
                           sampler->changes);
    kp_rows_add(sampler->rows, sampler->event, &sampler->resolver, &sample, thread,
                sampler->changes + 1);
}

static void decode(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns)
{
    struct sampler *sampler = KP_CONTAINER(pump, struct sampler, pump);
    kp_merge_add(&sampler->merge, chunks);
    const struct perf_event_header *record;
    while ((record = kp_merge_next(&sampler->merge, watermark_ns))) {
        if (record->type == PERF_RECORD_SAMPLE)
            decode_sample(sampler, record);
        else if (record->type == PERF_RECORD_LOST_SAMPLES)
            sampler->lost_otherwise += kp_parse_lost(record);
        else if (record->type == PERF_RECORD_THROTTLE)
            sampler->throttled++;
    }

    if (watermark_ns > sampler->forgotten_ns + FORGET_EVERY_NS) {
        kp_streams_forget(&sampler->streams, sampler->resolver.model);
        sampler->forgotten_ns = watermark_ns;
    }
}

static void discard(struct kp_pump *pump)
{
    kp_merge_clear(&KP_CONTAINER(pump, struct sampler, pump)->merge);
}

static void pump(struct kp_source *source)
{
    struct sampler *sampler = sampler_of(source);
    kp_fanout_settle(&sampler->fanout);
    kp_pump_run(&sampler->pump);
}

// The count also takes in samples that the kernel or PMU chose not to record.
static void count_losses(struct sampler *sampler)
{
    bool crowded = atomic_exchange(&sampler->rings.crowded, false);
    uint64_t known = sampler->lost_in_rings + sampler->discarded;
    uint64_t total = kp_fanout_lost(&sampler->fanout);
    if (total > known)
        *(crowded ? &sampler->lost_in_rings : &sampler->discarded) += total - known;
}

static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    struct sampler *sampler = sampler_of(source);
    kp_fanout_settle(&sampler->fanout);
    kp_pump_catch_up(&sampler->pump, lag_ns);
    if (sampler->rings.crowded)
        count_losses(sampler);
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    return kp_rows_read(sampler_of(source)->rows, take);
}

static bool open_events(struct sampler *sampler, bool enabled, struct kp_error *err)
{
    struct kp_fanout_plan plan = {
        .events = sampler->group.members.items,
        .event_count = sampler->group.members.count,
        .target = sampler->target,
        .without_inheriting = sampler->group.without_inheriting,
        .enabled = enabled,
    };
    return kp_fanout_open(&sampler->fanout, &plan, &sampler->rings, err);
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    struct sampler *sampler = sampler_of(source);
    if (sampler->target->held) {
        kp_fanout_close(&sampler->fanout);
        return open_events(sampler, on, err);
    }
    kp_fanout_enable(&sampler->fanout, on);
    return true;
}

static void let_go_of_kernel(struct sampler *sampler)
{
    kp_collector_remove(&sampler->feed);
    kp_fanout_close(&sampler->fanout);
    kp_rings_unmap(&sampler->rings);
    kp_merge_clear(&sampler->merge);
    kp_streams_free(&sampler->streams);
    kp_resolver_close(&sampler->resolver);
}

static void stop(struct kp_source *source)
{
    struct sampler *sampler = sampler_of(source);
    kp_fanout_enable(&sampler->fanout, false);
    catch_up(source, 0);
    count_losses(sampler);
    let_go_of_kernel(sampler);
    kp_rows_finish(sampler->rows);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct sampler *sampler = sampler_of(source);
    struct kp_rows_totals totals = kp_rows_totals(sampler->rows);
    uint64_t reported = sampler->rings.reported_lost;
    uint64_t dropped = sampler->rings.dropped;
    uint64_t lost = KP_MAX(reported, sampler->lost_in_rings) + dropped + sampler->lost_otherwise;
    visit("rows", (double)totals.rows, context);
    visit("lost", (double)lost, context);
    visit("lost_to_memory", (double)dropped, context);
    if (sampler->feed.keep_ns)
        visit("history_short_by", (double)kp_collector_short_by(&sampler->feed), context);
    visit("lost_mappings", (double)sampler->resolver.lost_mappings, context);
    visit("discarded", (double)sampler->discarded, context);
    visit("throttled", (double)sampler->throttled, context);
    visit("truncated", (double)(totals.too_deep + totals.unreadable + totals.no_caller), context);
    visit("truncated_deep", (double)totals.too_deep, context);
    visit("truncated_unreadable", (double)totals.unreadable, context);
}

static void free_sampler(struct kp_source *source)
{
    struct sampler *sampler = sampler_of(source);
    let_go_of_kernel(sampler);
    if (sampler->rows)
        kp_rows_free(sampler->rows);
    kp_sample_group_free(&sampler->group);
    kp_target_release(sampler->target);
    free(sampler->changes);
    free(sampler);
}

static const struct kp_source_ops OPS = {
    .pump = pump,
    .catch_up = catch_up,
    .read = read_rows,
    .enable = enable,
    .stop = stop,
    .stats = report_stats,
    .free = free_sampler,
};

static bool make_rows(struct sampler *sampler, const struct kp_sample_request *request,
                      struct kp_error *err)
{
    struct kp_event *const *events = sampler->group.events.items;
    KP_AUTO_FREE char *format = events[0]->tracepoint ? kp_event_format(events[0], err) : NULL;
    if (events[0]->tracepoint && !format)
        return false;

    KP_AUTO_FREE struct kp_rows_counter *counters =
        kp_alloc(request->counter_count, sizeof(*counters));
    for (size_t i = 0; i < request->counter_count; i++)
        counters[i] = (struct kp_rows_counter){request->counters[i].column, events[i + 1]->unit,
                                               events[i + 1]->scale};
    struct kp_rows_plan plan = {request->label, &sampler->group.layout, format,
                                counters,       request->counter_count, false};
    sampler->rows = kp_rows_new();
    sampler->event = kp_rows_add_event(sampler->rows, &plan, err);
    sampler->changes = kp_alloc(request->counter_count + 1, sizeof(*sampler->changes));
    return sampler->event;
}

struct kp_source *kp_sampler_open(const struct kp_sample_request *request, struct kp_error *err)
{
    struct sampler *sampler = KP_NEW(struct sampler);
    sampler->source.ops = &OPS;
    sampler->target = kp_target_retain(request->target);
    sampler->feed = (struct kp_feed){
        .drain = drain,
        .memory = request->memory,
        .batch_bytes = 2 << 20,
        // A counter's change is from the sample before, so with counters none can go undecoded.
        .keep_ns = request->counter_count ? 0 : request->keep_ns,
    };
    sampler->pump = (struct kp_pump){.feed = &sampler->feed,
                                     .resolver = &sampler->resolver,
                                     .decode = decode,
                                     .discard = discard};
    sampler->merge = (struct kp_merge){.time_of = kp_parse_time, .context = &sampler->group.layout};

    enum kp_following following =
        request->fields & PERF_SAMPLE_ADDR ? KP_FOLLOW_DATA : KP_FOLLOW_CODE;
    struct kp_rings *rings = &sampler->rings;
    if (kp_sample_group_resolve(&sampler->group, request, err) &&
        make_rows(sampler, request, err) &&
        kp_resolver_follow(&sampler->resolver, sampler->target, following, request->symbols, err) &&
        kp_rings_map(rings, &request->target->cpus, sampler->group.ring_sizes, err) &&
        kp_collector_add(&sampler->feed, rings->fds.items, rings->fds.count, err) &&
        open_events(sampler, !request->paused, err))
        return &sampler->source;

    free_sampler(&sampler->source);
    return NULL;
}

const struct kp_sample_group *kp_sampler_group(const struct kp_source *sampler)
{
    return &KP_CONTAINER(sampler, const struct sampler, source)->group;
}
