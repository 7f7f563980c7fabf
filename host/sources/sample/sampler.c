#include "sources/sample/sampler.h"

#include "base/clock.h"
#include "bpf/walker.h"
#include "perf/open.h"
#include "resolve/pump.h"
#include "sources/sample/decoder.h"
#include "sources/sample/ring_sizes.h"

#include <unistd.h>

// The stack of a tracepoint's sample comes after it, within this time.
#define LATE_STACK_NS KP_NS_PER_MS

enum {
    // The sooner a dump is unwound, the fewer follow through the same code. And a small batch is
    // decoded from the cache, in memory that the last one had.
    STACK_BATCH_BYTES = 256 << 10,
    // For a CPU's records of throttling, where perf writes no samples.
    NOTICE_RING_BYTES = 32 << 10,
};

struct sampler {
    struct kp_source source;
    struct kp_target *target;
    struct kp_sample_group group;
    struct kp_rings rings;
    struct kp_fanout fanout;
    struct kp_feed feed;
    struct kp_pump pump;
    struct kp_sample_program program;
    bool walks;   // as in the program's plan, which does not outlast stopping
    bool filters; // likewise, its `on_cpus`
    struct kp_resolver resolver;
    struct kp_sample_decoder decoder;

    // The events' own count of losses, when it was last read, by cause.
    uint64_t lost_in_rings;
    uint64_t discarded;
    uint64_t lost_with_stacks; // the program's count, when it was last read

    // What events on threads had counted at the end, besides the periods of all samples.
    uint64_t unsampled;
    bool knows_unsampled;
};

static struct sampler *sampler_of(struct kp_source *source)
{
    return KP_CONTAINER(source, struct sampler, source);
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct sampler *sampler = KP_CONTAINER(feed, struct sampler, feed);
    kp_rings_drain(&sampler->rings, &sampler->group.layout, room, out);
    // After the samples, so that each of those has its stack.
    if (sampler->program.plan.walks)
        kp_ring_drain(&sampler->program.ring, feed, KP_STACK_QUEUE, now_ns, room, out);
}

static void decode(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns)
{
    struct sampler *sampler = KP_CONTAINER(pump, struct sampler, pump);
    kp_sample_decode(&sampler->decoder, chunks, watermark_ns);
    if (sampler->program.plan.walks)
        sampler->lost_with_stacks = sampler->program.ring.state->lost;
}

static void discard(struct kp_pump *pump)
{
    kp_sample_decoder_discard(&KP_CONTAINER(pump, struct sampler, pump)->decoder);
}

static void study(struct sampler *sampler)
{
    kp_walker_study(&sampler->resolver, kp_ring_take_lesson(&sampler->program.ring));
    kp_takers_update(&sampler->program.takers);
}

static void pump(struct kp_source *source)
{
    struct sampler *sampler = sampler_of(source);
    kp_fanout_settle(&sampler->fanout);
    study(sampler);
    kp_pump_run(&sampler->pump);
    kp_takers_update(&sampler->program.takers);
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

// Each thread's event starts with a whole period, and what is left of its last makes no sample.
static void count_unsampled(struct sampler *sampler)
{
    const struct perf_event_attr *attr = &sampler->group.layout;
    bool is_time = kp_perf_is_clock(attr) || kp_perf_is_cycles(attr);
    sampler->knows_unsampled = is_time && sampler->fanout.is_on_tasks && !sampler->feed.keep_ns;
    uint64_t count = sampler->knows_unsampled ? kp_fanout_read(&sampler->fanout).count : 0;
    sampler->unsampled = count - KP_MIN(count, sampler->decoder.sampled);
}

static void decode_until(struct sampler *sampler, uint64_t lag_ns)
{
    kp_fanout_settle(&sampler->fanout);
    if (sampler->program.plan.raw_tracepoint && lag_ns < LATE_STACK_NS) {
        usleep((useconds_t)((LATE_STACK_NS - lag_ns) / 1000));
        lag_ns = LATE_STACK_NS;
    }
    kp_pump_catch_up(&sampler->pump, lag_ns);
    if (sampler->rings.crowded)
        count_losses(sampler);
}

// A script that reads and never waits is never pumped.
static void catch_up(struct kp_source *source, uint64_t lag_ns)
{
    decode_until(sampler_of(source), lag_ns);
    study(sampler_of(source));
}

static struct kp_table *read_rows(struct kp_source *source, bool take)
{
    return kp_rows_read(sampler_of(source)->decoder.rows, take);
}

static bool connect_event(void *context, int fd, int cpu, struct kp_error *err)
{
    const struct sampler *sampler = context;
    return kp_sample_program_attach(&sampler->program, fd, err) &&
           kp_rings_connect(&sampler->rings, fd, cpu, err);
}

static bool open_events(struct sampler *sampler, bool enabled, struct kp_error *err)
{
    struct kp_fanout_plan plan = {
        .events = sampler->group.members.items,
        .event_count = sampler->group.members.count,
        .target = sampler->program.plan.on_cpus ? NULL : sampler->target,
        .without_inheriting = sampler->group.without_inheriting,
        .enabled = enabled,
    };
    struct kp_cpuset cpus = {0};
    KP_VEC_EACH (cpu, &sampler->rings.cpus)
        kp_cpuset_add(&cpus, *cpu);
    struct kp_fanout_output output = {&cpus, connect_event, sampler};
    kp_sample_program_enable(&sampler->program, enabled);
    if (!kp_fanout_open_to(&sampler->fanout, &plan, &output, err))
        return false;
    const struct kp_fanout *fanout = &sampler->fanout;
    for (size_t i = 0; !fanout->is_on_tasks && i < fanout->leaders.count; i++)
        kp_sample_group_detune(&sampler->group, fanout->leaders.items[i], i, fanout->leaders.count);
    return true;
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    struct sampler *sampler = sampler_of(source);
    if (sampler->target->held && !sampler->program.plan.on_cpus) {
        kp_fanout_close(&sampler->fanout);
        return open_events(sampler, on, err);
    }
    kp_sample_program_enable(&sampler->program, true);
    kp_fanout_enable(&sampler->fanout, on);
    kp_sample_program_enable(&sampler->program, on);
    return true;
}

static void let_go_of_kernel(struct sampler *sampler)
{
    kp_collector_remove(&sampler->feed);
    kp_fanout_close(&sampler->fanout);
    kp_rings_unmap(&sampler->rings);
    kp_sample_program_close(&sampler->program);
    kp_sample_decoder_finish(&sampler->decoder);
    kp_resolver_close(&sampler->resolver);
}

static void stop(struct kp_source *source)
{
    struct sampler *sampler = sampler_of(source);
    kp_fanout_enable(&sampler->fanout, false);
    decode_until(sampler, 0);
    count_losses(sampler);
    count_unsampled(sampler);
    let_go_of_kernel(sampler);
    kp_rows_finish(sampler->decoder.rows);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct sampler *sampler = sampler_of(source);
    struct kp_rows_totals totals = kp_rows_totals(sampler->decoder.rows);
    uint64_t reported = sampler->rings.reported_lost;
    uint64_t dropped = sampler->rings.dropped + sampler->decoder.dropped_with_stacks +
                       sampler->program.ring.dropped;
    uint64_t lost = KP_MAX(reported, sampler->lost_in_rings) + dropped +
                    sampler->decoder.lost_otherwise + sampler->lost_with_stacks;
    visit("rows", (double)totals.rows, context);
    visit("lost", (double)lost, context);
    visit("lost_to_memory", (double)dropped, context);
    if (sampler->feed.keep_ns)
        visit("history_short_by", (double)kp_collector_short_by(&sampler->feed), context);
    visit("lost_mappings", (double)sampler->resolver.lost_mappings, context);
    // The kernel's count for a clock on a whole CPU is mostly of other tasks' ticks.
    bool is_shared_clock = sampler->filters && kp_perf_is_clock(&sampler->group.layout);
    visit("discarded",
          (double)(is_shared_clock ? sampler->decoder.skipped_ticks : sampler->discarded), context);
    visit("throttled", (double)sampler->decoder.throttled, context);
    if (sampler->walks) {
        visit("dumps", (double)sampler->decoder.dumps, context);
        visit("lost_stacks", (double)sampler->decoder.lost_stacks, context);
    }
    if (sampler->knows_unsampled) {
        visit("counted", (double)(sampler->decoder.sampled + sampler->unsampled), context);
        visit("unsampled", (double)sampler->unsampled, context);
    }
    // A lost stack is marked as one that a limit has cut, but nothing is known of its depth.
    uint64_t *by_end = totals.truncations.by_end;
    uint64_t unknown = KP_MIN(sampler->decoder.lost_stacks, by_end[KP_UNWIND_TOO_DEEP]);
    by_end[KP_UNWIND_TOO_DEEP] -= unknown;
    by_end[KP_UNWIND_NO_CALLER] += unknown;
    kp_truncations_report(&totals.truncations, visit, context);
}

static void free_sampler(struct kp_source *source)
{
    struct sampler *sampler = sampler_of(source);
    let_go_of_kernel(sampler);
    if (sampler->decoder.rows)
        kp_rows_free(sampler->decoder.rows);
    kp_sample_group_free(&sampler->group);
    kp_target_release(sampler->target);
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
    struct kp_rows_plan plan = {
        request->label, &sampler->group.layout, format,
        counters,       request->counter_count, sampler->program.plan.walks};
    sampler->decoder.rows = kp_rows_new(true);
    sampler->decoder.event = kp_rows_add_event(sampler->decoder.rows, &plan, err);
    return sampler->decoder.event;
}

// By default, a kernel that refuses the program is sampled without one.
static bool open_program(struct sampler *sampler, const struct kp_sample_request *request,
                         struct kp_error *err)
{
    struct kp_sample_choice plan;
    if (!kp_sample_choose(request, &sampler->group, &plan, err))
        return false;
    if (!plan.on_cpus && !plan.walks)
        return true;
    size_t ring_bytes = kp_sample_stack_ring_bytes(&sampler->group.layout, &request->target->cpus,
                                                   request->ring_bytes);
    struct kp_sample_program *program = &sampler->program;
    if (!kp_sample_program_open(program, plan, &sampler->group.layout, sampler->target, ring_bytes,
                                err)) {
        kp_sample_program_close(program);
        if (request->backend == KP_SAMPLE_BPF)
            return false;
        *err = (struct kp_error){0};
    }
    sampler->walks = program->plan.walks;
    sampler->filters = program->plan.on_cpus;
    if (program->plan.walks &&
        !kp_sample_group_drop_stacks(&sampler->group, program->plan.raw_tracepoint, request, err))
        return false;
    if (program->plan.sends_samples) {
        program->ring.stacks_are_rows = true;
        sampler->group.ring_sizes =
            (struct kp_ring_sizes){.wanted = NOTICE_RING_BYTES, .least = NOTICE_RING_BYTES};
    }
    if (program->plan.on_cpus)
        kp_sample_group_widen(&sampler->group);
    return true;
}

static bool add_feed(struct sampler *sampler, struct kp_error *err)
{
    KP_VEC(int) fds = {0};
    KP_VEC_EACH (fd, &sampler->rings.fds)
        KP_VEC_PUSH(&fds, *fd);
    if (sampler->program.plan.walks) {
        volatile struct kp_ring_state *state = sampler->program.ring.state;
        state->wake_bytes = KP_MIN(state->wake_bytes, (size_t)STACK_BATCH_BYTES);
        sampler->feed.batch_bytes = STACK_BATCH_BYTES;
        KP_VEC_PUSH(&fds, sampler->program.ring.wakeups);
        kp_walker_survey(&sampler->resolver, sampler->target);
        kp_takers_update(&sampler->program.takers);
    }
    bool ok = kp_collector_add(&sampler->feed, fds.items, fds.count, err);
    KP_VEC_FREE(&fds);
    return ok;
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
    sampler->decoder = (struct kp_sample_decoder){
        .source = &sampler->source,
        .target = sampler->target,
        .group = &sampler->group,
        .fanout = &sampler->fanout,
        .program = &sampler->program,
        .resolver = &sampler->resolver,
        .merge = {.time_of = kp_parse_time, .context = &sampler->group.layout},
    };

    enum kp_following following =
        request->fields & PERF_SAMPLE_ADDR ? KP_FOLLOW_DATA : KP_FOLLOW_CODE;
    struct kp_rings *rings = &sampler->rings;
    if (kp_sample_group_resolve(&sampler->group, request, err) &&
        open_program(sampler, request, err) && make_rows(sampler, request, err) &&
        kp_resolver_follow(&sampler->resolver, sampler->target, following, request->symbols, err) &&
        kp_rings_map(rings, &request->target->cpus, sampler->group.ring_sizes, err) &&
        add_feed(sampler, err) && open_events(sampler, !request->paused, err))
        return &sampler->source;

    free_sampler(&sampler->source);
    return NULL;
}

const struct kp_sample_group *kp_sampler_group(const struct kp_source *sampler)
{
    return &KP_CONTAINER(sampler, const struct sampler, source)->group;
}

struct kp_sample_choice kp_sampler_plan(const struct kp_source *sampler)
{
    return KP_CONTAINER(sampler, const struct sampler, source)->program.plan;
}
