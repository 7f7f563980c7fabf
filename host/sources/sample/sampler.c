#include "sources/sample/sampler.h"

#include "base/clock.h"
#include "bpf/walker.h"
#include "collect/merge.h"
#include "perf/open.h"
#include "perf/streams.h"
#include "resolve/pump.h"
#include "sources/sample/program.h"
#include "sources/sample/raw_stack.h"
#include "sources/sample/rows.h"
#include "sources/sample/stack_queue.h"

#define FORGET_EVERY_NS (5 * KP_NS_PER_S)

enum {
    // All CPUs share the ring of stacks. It must hold the dumps that come before rules are taught.
    STACK_RING_LEAST = 16 << 20,
    STACK_RING_MOST = 256 << 20,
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
    struct kp_merge merge;
    struct kp_sample_program program;
    bool walks;   // as in the program's plan, which does not outlast stopping
    bool filters; // likewise, its `on_cpus`
    struct kp_stack_queue stacks;
    struct kp_buffer held_back; // in place of that, if the program sends the samples

    struct kp_resolver resolver;
    struct kp_streams streams;
    uint64_t *changes; // one for each of the group's events
    uint64_t forgotten_ns;
    struct kp_rows *rows;
    struct kp_rows_event *event;

    // The events' own count of losses, when it was last read, by cause.
    uint64_t lost_in_rings;
    uint64_t discarded;
    uint64_t skipped_ticks; // that the periods of the target's samples take in
    uint64_t lost_otherwise;
    uint64_t throttled;
    uint64_t lost_with_stacks; // the program's count, when it was last read
    uint64_t dropped_with_stacks;
    uint64_t dumps;

    // The periods of all samples, and what events on threads had counted besides at the end.
    uint64_t sampled;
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

static void give_stack(struct sampler *sampler, struct kp_sample *sample,
                       struct kp_parsed_stack *stack)
{
    stack->raw.time_ns = sample->time_ns;
    stack->raw.ip = sample->ip;
    stack->raw.mode = kp_sample_mode(sample);
    sample->stack = &stack->raw;
    sampler->dumps += stack->raw.dump != NULL;
}

// Points the sample to its stack, in `stack`. False if that was dropped, and the sample is lost.
static bool find_stack(struct sampler *sampler, struct kp_sample *sample,
                       struct kp_parsed_stack *stack)
{
    const struct kp_ring_entry *entry = kp_stack_queue_take(&sampler->stacks, sample);
    if (!entry && sampler->program.ring.drops_stacks) {
        sampler->dropped_with_stacks++;
        return false;
    }
    // A thread that was born while its parent's event got the program has none.
    if (!entry || !kp_walker_parse((const void *)(entry + 1), entry->size, stack))
        stack->raw = (struct kp_raw_stack){.pid = sample->pid,
                                           .tid = sample->tid,
                                           .time_ns = sample->time_ns,
                                           .user = {&sample->ip, 1},
                                           .user_is_cut = true};
    // Late in an exit, only the program still knows them.
    if (sample->tid <= 0 && stack->raw.tid > 0) {
        sample->pid = stack->raw.pid;
        sample->tid = stack->raw.tid;
    }
    give_stack(sampler, sample, stack);
    return true;
}

// After a sample that took longer than a period, some kernels skip a clock's next ticks. They count
// those as lost, and add their time to the period of the sample that follows.
static uint64_t ticks_skipped_before(const struct perf_event_attr *attr, uint64_t period)
{
    if (!kp_perf_is_clock(attr))
        return 0;
    uint64_t tick_ns = attr->freq ? KP_NS_PER_S / attr->sample_freq : attr->sample_period;
    return period > tick_ns ? period / tick_ns - 1 : 0;
}

static void add_sample(struct sampler *sampler, const struct kp_sample *sample)
{
    if (sampler->source.end_ns && sample->time_ns > sampler->source.end_ns)
        return;
    if (sampler->fanout.is_widened &&
        !kp_sideband_includes(sampler->resolver.sideband.sideband, sample->tid, sample->time_ns))
        return;
    const struct kp_thread *thread =
        kp_model_thread(sampler->resolver.model, sample->pid, sample->tid, sample->time_ns);
    if (sampler->fanout.may_overlap && !kp_streams_owns(&sampler->streams, sample, thread))
        return;
    if (sampler->group.events.count > 1)
        kp_streams_changes(&sampler->streams, sample, sampler->target->kind == KP_TARGET_TASKS,
                           sampler->changes);
    sampler->skipped_ticks += ticks_skipped_before(&sampler->group.layout, sample->period);
    kp_rows_add(sampler->rows, sampler->event, &sampler->resolver, sample, thread,
                sampler->changes + 1);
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
    sampler->sampled += sample.period;
    struct kp_parsed_stack stack;
    if (!sampler->program.plan.walks || find_stack(sampler, &sample, &stack))
        add_sample(sampler, &sample);
}

// For a stack record that stands in for perf's.
static void decode_sent_sample(void *context, struct kp_row *head, size_t size)
{
    struct sampler *sampler = context;
    const struct kp_stack_record *record = (const void *)head;
    const struct perf_event_attr *attr = &sampler->group.layout;
    struct kp_parsed_stack stack;
    if (!kp_walker_parse(head, size, &stack)) {
        sampler->lost_otherwise++;
        return;
    }
    struct kp_sample sample = {
        .cpu_mode =
            kp_is_kernel_address(record->ip) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
        .ip = record->ip,
        .pid = (pid_t)head->pid,
        .tid = (pid_t)head->tid,
        .time_ns = head->time_ns,
        .cpu = head->cpu,
        .period = attr->sample_type & PERF_SAMPLE_PERIOD ? record->period : attr->sample_period,
    };
    give_stack(sampler, &sample, &stack);
    add_sample(sampler, &sample);
}

static void decode(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns)
{
    struct sampler *sampler = KP_CONTAINER(pump, struct sampler, pump);
    struct kp_chunks stacks = kp_stack_chunks_take(chunks);
    if (sampler->program.plan.sends_samples)
        kp_ring_decode(&stacks, &sampler->held_back, watermark_ns, decode_sent_sample, sampler);
    else
        kp_stack_queue_add(&sampler->stacks, &stacks);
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

    kp_stack_queue_forget(&sampler->stacks, watermark_ns);
    if (sampler->program.plan.walks)
        sampler->lost_with_stacks = sampler->program.ring.state->lost;
    if (watermark_ns > sampler->forgotten_ns + FORGET_EVERY_NS) {
        kp_streams_forget(&sampler->streams, sampler->resolver.model);
        sampler->forgotten_ns = watermark_ns;
    }
}

static void discard(struct kp_pump *pump)
{
    struct sampler *sampler = KP_CONTAINER(pump, struct sampler, pump);
    kp_merge_clear(&sampler->merge);
    kp_stack_queue_clear(&sampler->stacks);
    sampler->held_back.size = 0;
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
    sampler->unsampled = count - KP_MIN(count, sampler->sampled);
}

static void decode_until(struct sampler *sampler, uint64_t lag_ns)
{
    kp_fanout_settle(&sampler->fanout);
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
    return kp_rows_read(sampler_of(source)->rows, take);
}

static bool connect_event(void *context, int fd, int cpu, struct kp_error *err)
{
    const struct sampler *sampler = context;
    return (!sampler->program.scope || kp_sample_program_attach(&sampler->program, fd, err)) &&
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
    return kp_fanout_open_to(&sampler->fanout, &plan, &output, err);
}

static bool enable(struct kp_source *source, bool on, struct kp_error *err)
{
    struct sampler *sampler = sampler_of(source);
    if (sampler->target->held && !sampler->program.plan.on_cpus) {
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
    kp_sample_program_close(&sampler->program);
    kp_stack_queue_clear(&sampler->stacks);
    kp_buffer_free(&sampler->held_back);
    kp_merge_clear(&sampler->merge);
    kp_streams_free(&sampler->streams);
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
    kp_rows_finish(sampler->rows);
}

static void report_stats(struct kp_source *source, kp_stat_visitor *visit, void *context)
{
    const struct sampler *sampler = sampler_of(source);
    struct kp_rows_totals totals = kp_rows_totals(sampler->rows);
    uint64_t reported = sampler->rings.reported_lost;
    uint64_t dropped =
        sampler->rings.dropped + sampler->dropped_with_stacks + sampler->program.ring.dropped;
    uint64_t lost = KP_MAX(reported, sampler->lost_in_rings) + dropped + sampler->lost_otherwise +
                    sampler->lost_with_stacks;
    visit("rows", (double)totals.rows, context);
    visit("lost", (double)lost, context);
    visit("lost_to_memory", (double)dropped, context);
    if (sampler->feed.keep_ns)
        visit("history_short_by", (double)kp_collector_short_by(&sampler->feed), context);
    visit("lost_mappings", (double)sampler->resolver.lost_mappings, context);
    // The kernel's count for a clock on a whole CPU is mostly of other tasks' ticks.
    bool is_shared_clock = sampler->filters && kp_perf_is_clock(&sampler->group.layout);
    visit("discarded", (double)(is_shared_clock ? sampler->skipped_ticks : sampler->discarded),
          context);
    visit("throttled", (double)sampler->throttled, context);
    if (sampler->walks)
        visit("dumps", (double)sampler->dumps, context);
    if (sampler->knows_unsampled) {
        visit("counted", (double)(sampler->sampled + sampler->unsampled), context);
        visit("unsampled", (double)sampler->unsampled, context);
    }
    kp_truncations_report(&totals.truncations, visit, context);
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
    struct kp_rows_plan plan = {
        request->label, &sampler->group.layout, format,
        counters,       request->counter_count, sampler->program.plan.walks};
    sampler->rows = kp_rows_new();
    sampler->event = kp_rows_add_event(sampler->rows, &plan, err);
    sampler->changes = kp_alloc(request->counter_count + 1, sizeof(*sampler->changes));
    return sampler->event;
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
    size_t for_dumps =
        sampler->group.ring_sizes.wanted * (size_t)kp_cpuset_count(&request->target->cpus);
    size_t ring_bytes = request->ring_bytes
                            ? for_dumps
                            : KP_MIN(KP_MAX(for_dumps / 8, STACK_RING_LEAST), STACK_RING_MOST);
    struct kp_sample_program *program = &sampler->program;
    if (!kp_sample_program_open(program, plan, sampler->target, ring_bytes, err)) {
        kp_sample_program_close(program);
        if (request->backend == KP_SAMPLE_BPF)
            return false;
        *err = (struct kp_error){0};
    }
    sampler->walks = program->plan.walks;
    sampler->filters = program->plan.on_cpus;
    if (program->plan.walks && !kp_sample_group_drop_stacks(&sampler->group, request, err))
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
    sampler->merge = (struct kp_merge){.time_of = kp_parse_time, .context = &sampler->group.layout};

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
