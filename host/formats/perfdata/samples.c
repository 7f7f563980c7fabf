#include "formats/perfdata/samples.h"

#include "base/console.h"
#include "base/scan.h"
#include "formats/perfdata/events.h"
#include "formats/perfdata/tracing.h"
#include "formats/perfdata/walk.h"
#include "perf/open.h"
#include "perf/streams.h"
#include "sources/sample/rows.h"

// PERF_CONTEXT_USER_DEFERRED, of Linux 6.19. A cookie follows it.
#define CONTEXT_DEFERRED ((uint64_t)-640)

// Of more events, such as all system calls, most never happen: each gets its columns when it does.
#define FEW_EVENTS 32

#define ROWS_FOR_AN_ESTIMATE ((size_t)16384)
#define MOST_GENERATION_BYTES ((size_t)32 << 20)
#define MOST_EXPECTED ((size_t)1 << 24)

struct sampled {
    struct kp_rows_event *rows; // NULL until its columns are known
    size_t value_count;
    bool is_wanted;
    bool has_rows;
};

struct kp_samples {
    struct kp_perfdata *file;
    struct kp_walk *walk;
    struct kp_rows *rows;
    KP_VEC(struct sampled) events; // by index
    enum kp_wanted_stacks stacks;
    bool wants_all, has_ended;
    size_t queued; // by this call of kp_samples_decode
    size_t kinds;  // of event that have rows; all tracepoints are one, since each row counts 1
    bool has_tracepoints;
    struct kp_streams streams;
    KP_VEC(uint64_t) changes;
    KP_VEC(uint64_t) chain;
};

static inline struct sampled *sampled_of(struct kp_samples *samples,
                                         const struct kp_perfdata_event *event)
{
    while (samples->events.count <= event->index)
        KP_VEC_PUSH(&samples->events, (struct sampled){.is_wanted = samples->wants_all});
    return &samples->events.items[event->index];
}

static const struct kp_perfdata_event *member_of(const struct kp_samples *samples,
                                                 const struct kp_values *values, size_t index)
{
    return values->first_id
               ? kp_map_get(&samples->file->events_by_id, values->first_id[index * values->stride])
               : NULL;
}

// `sampler` is the event whose records these are, and `values` those of one of them.
static bool add_columns(struct kp_samples *samples, const struct kp_perfdata_event *event,
                        const struct kp_perfdata_event *sampler, const struct kp_values *values,
                        struct kp_error *err)
{
    const struct kp_perfdata *file = samples->file;
    KP_AUTO_FREE struct kp_rows_counter *counters = kp_alloc(values->count, sizeof(*counters));
    for (size_t i = 0; i < values->count; i++) {
        const struct kp_perfdata_event *member = member_of(samples, values, i);
        if (!member)
            member = file->events.items[KP_MIN(sampler->index + i, file->events.count - 1)];
        counters[i] = (struct kp_rows_counter){kp_perfdata_event_name(file, member),
                                               kp_perf_is_clock(&member->attr) ? "ns" : NULL, 1};
    }
    struct perf_event_attr attr = sampler->attr;
    attr.type = event->attr.type;
    attr.config = event->attr.config;
    const struct kp_stored_tracepoint *tracepoint = kp_perfdata_tracepoint(file, &sampler->attr);
    KP_AUTO_FREE char *name = kp_perfdata_event_name(file, event);
    struct kp_rows_plan plan = {
        .event = name,
        .attr = &attr,
        .tracepoint_format =
            tracepoint && (attr.sample_type & PERF_SAMPLE_RAW) ? tracepoint->format : NULL,
        .counters = counters,
        .counter_count = values->count,
        .with_stack = samples->stacks == KP_STACKS_ALWAYS ||
                      (attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK),
    };
    struct sampled *sampled = sampled_of(samples, event);
    sampled->rows = kp_rows_add_event(samples->rows, &plan, err);
    if (!sampled->rows && err->code == KP_ERROR_FORMAT) {
        kp_warn("the stored format of %s is damaged, so its fields are left out", name);
        plan.tracepoint_format = NULL;
        sampled->rows = kp_rows_add_event(samples->rows, &plan, err);
    }
    sampled->value_count = values->count;
    for (size_t i = 0; i < values->count; i++)
        free((char *)counters[i].column);
    return sampled->rows;
}

struct kp_samples *kp_samples_open(struct kp_perfdata *file,
                                   const struct kp_samples_request *request, struct kp_error *err)
{
    struct kp_samples *samples = KP_NEW(struct kp_samples);
    samples->file = file;
    samples->walk = kp_walk_new(file, request->memory);
    samples->rows = kp_rows_new(!request->leaves_out_threads);
    // A recording's batches come fast, and each generation has its addresses named anew.
    kp_rows_allow(samples->rows, KP_MIN(request->memory / 8, MOST_GENERATION_BYTES));
    samples->wants_all = request->event_count == 0;
    samples->stacks = request->stacks;
    if (request->stacks == KP_STACKS_NONE || request->stacks == KP_STACKS_OF_SCRIPTS)
        kp_rows_keep_frames(samples->rows, KP_FRAMES_NONE);
    for (size_t i = 0; i < request->event_count; i++) {
        if (request->events[i] < file->events.count)
            sampled_of(samples, file->events.items[request->events[i]])->is_wanted = true;
    }
    // The members of a group are known only from a sample.
    bool are_few = (samples->wants_all ? file->events.count : request->event_count) <= FEW_EVENTS;
    KP_VEC_EACH (event, &file->events) {
        if (are_few && sampled_of(samples, *event)->is_wanted &&
            kp_perfdata_event_samples(file, *event) &&
            !((*event)->attr.sample_type & PERF_SAMPLE_READ) &&
            !add_columns(samples, *event, *event, &(struct kp_values){0}, err)) {
            kp_samples_free(samples);
            return NULL;
        }
    }
    return samples;
}

void kp_samples_free(struct kp_samples *samples)
{
    kp_rows_free(samples->rows);
    kp_streams_free(&samples->streams);
    kp_walk_free(samples->walk);
    KP_VEC_FREE(&samples->events);
    KP_VEC_FREE(&samples->changes);
    KP_VEC_FREE(&samples->chain);
    free(samples);
}

// Starts a new chain for the sample, of the kernel's part of its own and the mark of a user part.
static void restart_chain(struct kp_samples *samples, const struct kp_sample *sample)
{
    samples->chain.count = 0;
    for (size_t i = 0; i < sample->chain_length && sample->chain[i] != PERF_CONTEXT_USER &&
                       sample->chain[i] != CONTEXT_DEFERRED;
         i++)
        KP_VEC_PUSH(&samples->chain, sample->chain[i]);
    KP_VEC_PUSH(&samples->chain, PERF_CONTEXT_USER);
}

// The kernel took the user frames when the thread left it, in a later record.
static void join_deferred(struct kp_samples *samples, const struct kp_sample *sample)
{
    const struct perf_event_header *deferred =
        kp_walk_deferred(samples->walk, sample->chain[sample->chain_length - 1]);
    restart_chain(samples, sample);
    if (!deferred) {
        KP_VEC_PUSH(&samples->chain, PERF_CONTEXT_USER);
        return;
    }
    struct kp_scan body = kp_scan_body(deferred);
    kp_scan_u64(&body);
    for (uint64_t count = kp_scan_u64(&body); count > 0 && kp_scan_left(&body) > 0; count--)
        KP_VEC_PUSH(&samples->chain, kp_scan_u64(&body));
}

// With `--call-graph lbr`, the branches are the calls that have not returned.
static void join_calls(struct kp_samples *samples, const struct kp_sample *sample)
{
    restart_chain(samples, sample);
    size_t mark = samples->chain.count - 1;
    uint64_t innermost = sample->branches[0].to;
    if (sample->cpu_mode == PERF_RECORD_MISC_USER)
        innermost = sample->ip;
    else if (mark + 1 < sample->chain_length)
        innermost = sample->chain[mark + 1];
    KP_VEC_PUSH(&samples->chain, innermost);
    // A caller is named as the byte before its address.
    for (size_t i = 0; i < sample->branch_count; i++)
        KP_VEC_PUSH(&samples->chain, sample->branches[i].from + 1);
}

static void complete(struct kp_samples *samples, const struct perf_event_attr *attr,
                     struct kp_sample *sample)
{
    if (!(attr->sample_type & PERF_SAMPLE_TID))
        sample->pid = sample->tid = -1;
    if (!(attr->sample_type & PERF_SAMPLE_PERIOD))
        sample->period = attr->sample_period ? attr->sample_period : 1;
    if (attr->sample_type & PERF_SAMPLE_CGROUP)
        sample->cgroup_path = kp_map_get(&samples->file->cgroups, sample->cgroup);
    if (sample->branch_count && (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK))
        join_calls(samples, sample);
    else if (sample->chain_length >= 2 &&
             sample->chain[sample->chain_length - 2] == CONTEXT_DEFERRED)
        join_deferred(samples, sample);
    else
        return;
    sample->chain = samples->chain.items;
    sample->chain_length = samples->chain.count;
}

// Works out what the sample's values have gained. If its own event is not wanted but one of its
// group is, the sample becomes that one's, and its period what that one gained.
static const struct kp_perfdata_event *read_values(struct kp_samples *samples,
                                                   const struct kp_perfdata_event *event,
                                                   struct kp_sample *sample)
{
    const struct kp_values *values = &sample->values;
    // An inherited event's values are those of one thread.
    bool per_thread = event->attr.inherit;
    uint64_t id = values->first_id ? *values->first_id : kp_hash_add(sample->id, sample->cpu);
    sample->stream_id = kp_hash_add(id, per_thread ? (uint64_t)sample->tid : 0);
    KP_VEC_RESERVE(&samples->changes, values->count);
    kp_streams_changes(&samples->streams, sample, per_thread, samples->changes.items);
    for (size_t i = 0; !sampled_of(samples, event)->is_wanted && i < values->count; i++) {
        const struct kp_perfdata_event *member = member_of(samples, values, i);
        if (member && sampled_of(samples, member)->is_wanted &&
            !kp_perfdata_event_samples(samples->file, member)) {
            sample->period = samples->changes.items[i];
            return member;
        }
    }
    return event;
}

static void count_kind(struct kp_samples *samples, const struct perf_event_attr *attr)
{
    bool is_tracepoint = attr->type == PERF_TYPE_TRACEPOINT;
    samples->kinds += !is_tracepoint || !samples->has_tracepoints;
    samples->has_tracepoints |= is_tracepoint;
}

static bool add_sample(struct kp_samples *samples, const struct kp_walk_record *record,
                       struct kp_error *err)
{
    const struct kp_perfdata_event *event = record->event;
    struct kp_sample sample;
    if (!kp_parse_sample(&event->attr, record->header, &sample))
        return kp_perfdata_fail(record->input, record->offset, err,
                                "a sample is too short for its fields");
    complete(samples, &event->attr, &sample);
    if (sample.values.count)
        event = read_values(samples, event, &sample);
    struct sampled *sampled = sampled_of(samples, event);
    if (!sampled->is_wanted)
        return true;
    if (!sampled->rows && !add_columns(samples, event, record->event, &sample.values, err))
        return false;
    if (sampled->value_count > sample.values.count)
        return kp_perfdata_fail(record->input, record->offset, err,
                                "a sample lacks values that earlier ones had");
    if (!sampled->has_rows)
        count_kind(samples, &event->attr);
    sampled->has_rows = true;

    struct kp_resolver *resolver = kp_walk_resolver(samples->walk);
    if (!(record->event->attr.sample_type & PERF_SAMPLE_TIME))
        sample.time_ns = kp_walk_time(samples->walk);
    kp_rows_add(samples->rows, sampled->rows, resolver, &sample,
                kp_model_thread(resolver->model, sample.pid, sample.tid, sample.time_ns),
                samples->changes.items);
    samples->queued++;
    return true;
}

// Growing the columns step by step would copy them, and take their pages a few at a time.
static void expect_rest(struct kp_samples *samples, size_t count)
{
    double done = kp_walk_progress(samples->walk),
           rows = (double)kp_rows_totals(samples->rows).rows;
    if (done > 0)
        kp_rows_expect(samples->rows, (size_t)KP_MIN(1.5 * rows / done - rows,
                                                     (double)KP_MIN(count, MOST_EXPECTED)));
}

static void follow_sideband(struct kp_samples *samples)
{
    if (samples->stacks == KP_STACKS_OF_SCRIPTS && kp_walk_has_scripts(samples->walk)) {
        samples->stacks = KP_STACKS_STORED;
        kp_rows_keep_frames(samples->rows, KP_FRAMES_SCRIPT);
    }
    if (kp_walk_forget(samples->walk, kp_walk_time(samples->walk)))
        kp_streams_forget(&samples->streams, kp_walk_resolver(samples->walk)->model);
}

static bool decode(struct kp_samples *samples, size_t count, struct kp_error *err)
{
    samples->queued = 0;
    while (samples->queued < count && !samples->has_ended) {
        struct kp_walk_record record;
        enum kp_walk_step step = kp_walk_next(samples->walk, &record, err);
        if (step == KP_WALK_FAILED)
            return false;
        samples->has_ended = step == KP_WALK_END;
        if (step == KP_WALK_IDLE && samples->queued > 0 && count != SIZE_MAX)
            break;
        if (step != KP_WALK_RECORD)
            continue;
        if (record.header->type == PERF_RECORD_SAMPLE) {
            if (!add_sample(samples, &record, err))
                return false;
            if (samples->queued == ROWS_FOR_AN_ESTIMATE && count > 2 * ROWS_FOR_AN_ESTIMATE)
                expect_rest(samples, count);
        } else {
            follow_sideband(samples);
        }
    }
    return true;
}

bool kp_samples_decode(struct kp_samples *samples, size_t count, struct kp_error *err)
{
    kp_rows_begin_batch(samples->rows, kp_walk_resolver(samples->walk));
    bool ok = decode(samples, count, err);
    kp_rows_end_batch(samples->rows);
    return ok;
}

bool kp_samples_have_ended(const struct kp_samples *samples)
{
    return samples->has_ended;
}

struct kp_table *kp_samples_read(struct kp_samples *samples, bool take)
{
    if (samples->has_ended && take)
        kp_rows_finish(samples->rows);
    return kp_rows_read(samples->rows, take);
}

void kp_samples_stats(const struct kp_samples *samples, kp_stat_visitor *visit, void *context)
{
    struct kp_rows_totals rows = kp_rows_totals(samples->rows);
    struct kp_walk_totals walk = kp_walk_totals(samples->walk);
    visit("rows", (double)rows.rows, context);
    visit("lost", (double)walk.lost, context);
    visit("throttled", (double)walk.throttled, context);
    visit("late", (double)walk.late, context);
    visit("orphaned", (double)walk.orphaned, context);
    visit("other_events", (double)(samples->kinds - (samples->kinds > 0)), context);
    kp_truncations_report(&rows.truncations, visit, context);
}

double kp_samples_progress(const struct kp_samples *samples)
{
    return kp_walk_progress(samples->walk);
}
