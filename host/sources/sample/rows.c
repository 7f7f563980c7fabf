#include "sources/sample/rows.h"

#include "perf/branch_flags.h"
#include "perf/data_source.h"
#include "perf/open.h"
#include "perf/tracepoint.h"
#include "sources/sample/raw_stack.h"
#include "sources/sample/schema.h"
#include "stack/dictionary.h"
#include "symbol/script_path.h"
#include "table/builder.h"

enum {
    RECENT_NAMES = 64,
    MAX_COLUMNS = 4096,
};

struct recent_name {
    char comm[KP_THREAD_NAME_SIZE];
    uint32_t id; // 0 if it is unset, or the empty name
};

struct kp_rows_event {
    struct perf_event_attr attr;
    char *name;
    uint32_t name_id; // 0 until it is used in this generation
    kp_tracepoint_fields fields;
    size_t counter_count;
    kp_extra_columns extras; // the counters, then the fields
};

struct kp_rows {
    struct kp_builder builder; // the standard columns that are wanted; then the events' own
    struct kp_stacks *stacks;  // its dictionary
    KP_VEC(struct kp_rows_event *) events;
    struct kp_sample_schema schema;
    enum kp_kept_frames kept_frames;
    struct kp_resolver *batch_resolver; // NULL outside a batch
    size_t queued;                      // so many of the latest rows wait for their stacks
    uint32_t last_location;             // of a sampled address: the next is mostly the same
    struct kp_rows_totals totals;
    struct recent_name recent_names[RECENT_NAMES]; // by tid
    struct kp_buffer branch_flags;
};

static void forget_ids(struct kp_builder *builder, struct kp_dictionary *old)
{
    (void)old;
    struct kp_rows *rows = KP_CONTAINER(builder, struct kp_rows, builder);
    rows->stacks = kp_stacks_of(builder->dictionary);
    KP_VEC_EACH (event, &rows->events)
        (*event)->name_id = 0;
    memset(rows->recent_names, 0, sizeof(rows->recent_names));
}

// Periods are a duration only if all events are clocks.
static void set_period_unit(struct kp_rows *rows, const struct perf_event_attr *attr)
{
    bool were_clocks =
        rows->events.count == 0 || rows->builder.columns.items[KP_ROWS_PERIOD].spec.unit;
    kp_builder_set_unit(&rows->builder, KP_ROWS_PERIOD,
                        were_clocks && kp_perf_is_clock(attr) ? "ns" : NULL);
}

struct kp_rows *kp_rows_new(bool has_threads)
{
    struct kp_rows *rows = KP_NEW(struct kp_rows);
    rows->stacks = kp_stacks_new();
    kp_builder_init(&rows->builder, kp_stacks_dictionary(rows->stacks));
    rows->builder.renewed = forget_ids;
    rows->schema.builder = &rows->builder;
    rows->schema.leaves_out_threads = !has_threads;
    kp_sample_schema_widen(&rows->schema, 0);
    return rows;
}

struct kp_rows_event *kp_rows_add_event(struct kp_rows *rows, const struct kp_rows_plan *plan,
                                        struct kp_error *err)
{
    kp_tracepoint_fields fields = {0};
    if (plan->tracepoint_format && !kp_tracepoint_parse(&fields, plan->tracepoint_format, err))
        return NULL;
    if (rows->builder.columns.count + plan->counter_count + fields.count > MAX_COLUMNS) {
        kp_tracepoint_free(&fields);
        kp_fail(err, KP_ERROR_UNSUPPORTED, "the samples would have over %d columns", MAX_COLUMNS);
        kp_error_advise(err, "choose one event");
        return NULL;
    }
    struct kp_rows_event *event = KP_NEW(struct kp_rows_event);
    event->attr = *plan->attr;
    event->name = kp_strdup(plan->event);
    event->fields = fields;
    event->counter_count = plan->counter_count;
    set_period_unit(rows, plan->attr);
    KP_VEC_PUSH(&rows->events, event);

    kp_sample_schema_widen(&rows->schema, plan->attr->sample_type |
                                              (plan->with_stack ? PERF_SAMPLE_CALLCHAIN : 0));
    for (size_t i = 0; i < plan->counter_count; i++) {
        const struct kp_rows_counter *counter = &plan->counters[i];
        kp_sample_schema_add_extra(&rows->schema, &event->extras, counter->column, counter->unit,
                                   counter->scale == 1 ? KP_TYPE_INT64 : KP_TYPE_DOUBLE,
                                   counter->scale);
    }
    KP_VEC_EACH (field, &fields)
        kp_sample_schema_add_extra(&rows->schema, &event->extras, field->name, NULL, field->type,
                                   1);
    return event;
}

void kp_rows_keep_frames(struct kp_rows *rows, enum kp_kept_frames kept)
{
    rows->kept_frames = kept;
    rows->schema.leaves_out_stacks = kept == KP_FRAMES_NONE;
    kp_sample_schema_widen(&rows->schema, 0);
}

void kp_rows_allow(struct kp_rows *rows, size_t bytes)
{
    rows->builder.generation_bytes = KP_MAX(rows->builder.generation_bytes, bytes);
}

void kp_rows_expect(struct kp_rows *rows, size_t count)
{
    const struct kp_builder *builder = &rows->builder;
    KP_VEC_EACH (column, &builder->columns) {
        size_t queued = column == &builder->columns.items[KP_ROWS_STACK] ? rows->queued : 0;
        if (column->values && column->values->count + queued == builder->rows)
            kp_column_reserve(column->values, builder->rows + count);
    }
}

void kp_rows_free(struct kp_rows *rows)
{
    KP_VEC_EACH (event, &rows->events) {
        kp_tracepoint_free(&(*event)->fields);
        KP_VEC_FREE(&(*event)->extras);
        free((*event)->name);
        free(*event);
    }
    KP_VEC_FREE(&rows->events);
    kp_builder_free(&rows->builder);
    kp_buffer_free(&rows->branch_flags);
    free(rows);
}

static inline struct kp_column *cell(const struct kp_rows *rows, size_t column)
{
    return kp_builder_cell(&rows->builder, column);
}

// The kernel writes -1 for a task that has given up its ids, late in its exit; and so do we for a
// CPU.
static void push_id_of(struct kp_column *column, pid_t id)
{
    if (id < 0)
        kp_column_push_missing(column);
    else
        kp_column_push_int32(column, id);
}

static void push_comm(struct kp_rows *rows, pid_t tid, const struct kp_thread *thread)
{
    struct kp_column *column = kp_builder_dense_cell(&rows->builder, KP_ROWS_COMM);
    if (!thread->named) {
        kp_column_push_missing(column);
        return;
    }
    struct recent_name *recent = &rows->recent_names[(uint32_t)tid % RECENT_NAMES];
    if (memcmp(recent->comm, thread->comm, sizeof(recent->comm)) != 0) {
        memcpy(recent->comm, thread->comm, sizeof(recent->comm));
        recent->id = kp_strings_intern_text(rows->builder.strings, thread->comm);
    }
    kp_column_push_id(column, recent->id);
}

static void push_thread(struct kp_rows *rows, uint64_t type, const struct kp_sample *sample,
                        const struct kp_thread *thread)
{
    if (type & PERF_SAMPLE_CPU)
        push_id_of(cell(rows, KP_ROWS_CPU), (int32_t)sample->cpu);
    push_id_of(kp_builder_dense_cell(&rows->builder, KP_ROWS_PID), sample->pid);
    push_id_of(kp_builder_dense_cell(&rows->builder, KP_ROWS_TID), sample->tid);
    push_comm(rows, sample->tid, thread);
}

// A sample in a dispatch loop keeps its address, but is named by the frame that took the loop's
// place.
static void name_by_script(const struct kp_rows *rows, uint32_t stack)
{
    struct kp_stack_node leaf = kp_stacks_node(rows->stacks, stack);
    struct kp_location location = kp_stacks_get_location(rows->stacks, leaf.location);
    if (!(kp_location_is_script(location) || kp_stub_label(location.module)) ||
        !kp_builder_has(&rows->builder, KP_ROWS_IP))
        return;
    struct kp_column *ips = rows->builder.columns.items[KP_ROWS_IP].values;
    location.bias += ips->uint64s[ips->count - 1] - leaf.ip;
    ips->locations[ips->count - 1] = kp_stacks_location(rows->stacks, location);
}

// The column comes with the first sample to have one.
static void push_goroutine(struct kp_rows *rows, uint64_t id)
{
    if (!kp_builder_has(&rows->builder, KP_ROWS_GOROUTINE))
        kp_sample_schema_add_goroutine(&rows->schema);
    kp_column_push_uint64(cell(rows, KP_ROWS_GOROUTINE), id);
}

static void push_stack(struct kp_rows *rows, struct kp_resolver *resolver,
                       const struct kp_raw_stack *raw)
{
    enum kp_unwind_end end;
    uint32_t stack = kp_resolver_stack(resolver, raw, rows->stacks, &end);
    kp_column_push_id(cell(rows, KP_ROWS_STACK), stack);
    if (raw->goroutine)
        push_goroutine(rows, raw->goroutine);
    if (raw->walk && (raw->walk->present || raw->dump))
        name_by_script(rows, stack);
    kp_truncations_add(&rows->totals.truncations, end);
}

static void push_script_frame(struct kp_rows *rows, struct kp_resolver *resolver,
                              const struct kp_raw_stack *raw)
{
    kp_column_push_id(cell(rows, KP_ROWS_STACK),
                      kp_resolver_script_frame(resolver, raw, rows->stacks));
    kp_truncations_add(&rows->totals.truncations,
                       raw->user_is_cut ? KP_UNWIND_TOO_DEEP : KP_UNWIND_WHOLE);
}

// A PMU writes 0 for what it did not measure.
static void push_unless_zero(const struct kp_rows *rows, size_t column, uint64_t value)
{
    if (value)
        kp_column_push_uint64(cell(rows, column), value);
}

static void push_text(const struct kp_rows *rows, size_t column, const char *text)
{
    if (text)
        kp_column_push_text(cell(rows, column), text, strlen(text));
}

static void push_answer(const struct kp_rows *rows, size_t column, enum kp_answer answer)
{
    if (answer != KP_ANSWER_UNKNOWN)
        kp_column_push_bool(cell(rows, column), answer == KP_ANSWER_YES);
}

static void push_access(const struct kp_rows *rows, uint64_t data_source)
{
    struct kp_access access = kp_access_of(data_source);
    push_unless_zero(rows, KP_ROWS_SOURCE_RAW, data_source);
    push_text(rows, KP_ROWS_OP, access.op);
    push_text(rows, KP_ROWS_SOURCE, access.source);
    push_answer(rows, KP_ROWS_HITM, access.hitm);
    push_answer(rows, KP_ROWS_L1D_MISS, access.l1d_miss);
    push_answer(rows, KP_ROWS_LLC_MISS, access.llc_miss);
    push_answer(rows, KP_ROWS_TLB_MISS, access.tlb_miss);
}

// In the form of a stack: latest first, each one's target and then its source.
static void push_branches(struct kp_rows *rows, struct kp_resolver *resolver,
                          const struct kp_sample *sample)
{
    uint32_t stack = 0;
    for (size_t i = sample->branch_count * 2; i-- > 0;) {
        uint64_t address = i % 2 ? sample->branches[i / 2].from : sample->branches[i / 2].to;
        uint32_t location = kp_resolver_code(resolver, address, kp_mode_of(address), rows->stacks);
        stack = kp_stacks_push(rows->stacks, stack, location, address);
    }
    kp_column_push_id(cell(rows, KP_ROWS_BRANCHES), stack);
    struct kp_buffer *flags = &rows->branch_flags;
    kp_branch_flags_format(sample->branches, sample->branch_count, flags);
    if (flags->size)
        kp_column_push_text(cell(rows, KP_ROWS_BRANCH_FLAGS), flags->bytes, flags->size);
}

static void push_addresses(struct kp_rows *rows, const struct perf_event_attr *attr,
                           struct kp_resolver *resolver, const struct kp_sample *sample)
{
    if (attr->sample_type & PERF_SAMPLE_IP) {
        rows->last_location =
            kp_resolver_code(resolver, sample->ip, kp_sample_mode(sample), rows->stacks);
        kp_column_push_located(cell(rows, KP_ROWS_IP), sample->ip, rows->last_location);
    }
    if (sample->addr)
        kp_column_push_located(
            cell(rows, KP_ROWS_ADDR), sample->addr,
            kp_stacks_location(rows->stacks, kp_resolver_data(resolver, sample->addr)));
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        push_branches(rows, resolver, sample);
}

static void push_late_fields(const struct kp_rows *rows, const struct kp_sample *sample)
{
    push_unless_zero(rows, KP_ROWS_PHYS_ADDR, sample->phys_addr);
    push_unless_zero(rows, KP_ROWS_LATENCY, sample->weight);
    push_unless_zero(rows, KP_ROWS_INSTRUCTION_LATENCY, sample->instruction_weight);
    push_unless_zero(rows, KP_ROWS_RETIRE_LATENCY, sample->retire_weight);
    push_unless_zero(rows, KP_ROWS_TRANSACTION, sample->transaction);
    push_unless_zero(rows, KP_ROWS_DATA_PAGE_SIZE, sample->data_page_size);
    push_unless_zero(rows, KP_ROWS_CODE_PAGE_SIZE, sample->code_page_size);
    push_text(rows, KP_ROWS_CGROUP, sample->cgroup_path);
    if (sample->data_source)
        push_access(rows, sample->data_source);
}

static void push_extras(const struct kp_rows *rows, const struct kp_rows_event *event,
                        const struct kp_sample *sample, const uint64_t *changes)
{
    for (size_t i = 0; i < event->extras.count; i++) {
        const struct kp_extra_column *extra = &event->extras.items[i];
        struct kp_column *column = cell(rows, extra->column);
        if (i >= event->counter_count)
            kp_tracepoint_push(&event->fields.items[i - event->counter_count], sample->raw, column);
        else if (column->type == KP_TYPE_DOUBLE)
            kp_column_push_double(column, (double)changes[i] * extra->scale);
        else
            kp_column_push_int64(column, (int64_t)changes[i]);
    }
}

static void push_queued_stacks(struct kp_rows *rows)
{
    if (rows->queued == 0)
        return;
    const uint32_t *ids = kp_resolver_queued_stacks(rows->batch_resolver, &rows->queued);
    struct kp_column *column =
        kp_builder_cell_at(&rows->builder, KP_ROWS_STACK, rows->builder.rows - rows->queued);
    for (size_t i = 0; i < rows->queued; i++)
        kp_column_push_id(column, ids[i]);
    rows->queued = 0;
}

// What is left to push of a row's stack, after its other columns.
enum stack_way {
    NOTHING,
    WHOLE_STACK,
    SCRIPT_FRAME,
};

// Turns the resolver for the next row, and queues its stack if it can.
static enum stack_way turn_to_stack(struct kp_rows *rows, struct kp_resolver *resolver,
                                    uint64_t type, const struct kp_raw_stack *raw)
{
    // A row without an address is named by its stack.
    if (rows->kept_frames != KP_FRAMES_ALL && (type & PERF_SAMPLE_IP) && !raw->dump) {
        push_queued_stacks(rows);
        kp_resolver_turn_to(resolver, raw->pid, raw->time_ns);
        return SCRIPT_FRAME;
    }
    // Branches go into the same store.
    if (rows->batch_resolver && !(type & PERF_SAMPLE_BRANCH_STACK)) {
        enum kp_unwind_end end;
        kp_resolver_turn_to(resolver, raw->pid, raw->time_ns);
        if (kp_resolver_queue_stack(resolver, raw, rows->stacks, &end)) {
            kp_truncations_add(&rows->totals.truncations, end);
            rows->queued++;
            return NOTHING;
        }
    }
    push_queued_stacks(rows);
    kp_stacks_expect_frame(rows->stacks, rows->last_location, raw->ip);
    kp_resolver_turn_to_stack(resolver, raw);
    return WHOLE_STACK;
}

void kp_rows_add(struct kp_rows *rows, struct kp_rows_event *event, struct kp_resolver *resolver,
                 const struct kp_sample *sample, const struct kp_thread *thread,
                 const uint64_t *changes)
{
    struct kp_builder *builder = &rows->builder;
    uint64_t type = event->attr.sample_type;
    bool has_stack = kp_builder_has(builder, KP_ROWS_STACK);
    struct kp_raw_stack raw;
    struct kp_stack_dump dump;
    if (has_stack && sample->stack)
        raw = *sample->stack;
    else if (has_stack)
        kp_sample_raw_stack(&event->attr, sample, &raw, &dump);
    enum stack_way way = has_stack ? turn_to_stack(rows, resolver, type, &raw) : NOTHING;
    if (!has_stack)
        kp_resolver_turn_to(resolver, sample->pid, sample->time_ns);
    kp_builder_add_row(builder);
    rows->totals.rows++;
    if (!event->name_id)
        event->name_id = kp_strings_intern_text(rows->builder.strings, event->name);
    // `perf record --off-cpu` gives its totals made-up times near the end of the range.
    if ((type & PERF_SAMPLE_TIME) && sample->time_ns <= INT64_MAX)
        kp_column_push_int64(kp_builder_dense_cell(builder, KP_ROWS_TIME),
                             (int64_t)sample->time_ns);
    else
        kp_column_push_missing(kp_builder_dense_cell(builder, KP_ROWS_TIME));
    if (!rows->schema.leaves_out_threads)
        push_thread(rows, type, sample, thread);
    kp_column_push_id(kp_builder_dense_cell(builder, KP_ROWS_EVENT), event->name_id);
    kp_column_push_int64(kp_builder_dense_cell(builder, KP_ROWS_PERIOD), (int64_t)sample->period);
    push_addresses(rows, &event->attr, resolver, sample);
    if (type & KP_SAMPLE_LATE_FIELDS)
        push_late_fields(rows, sample);
    push_extras(rows, event, sample, changes);
    if (way == WHOLE_STACK)
        push_stack(rows, resolver, &raw);
    else if (way == SCRIPT_FRAME)
        push_script_frame(rows, resolver, &raw);
}

void kp_rows_begin_batch(struct kp_rows *rows, struct kp_resolver *resolver)
{
    rows->batch_resolver = resolver;
}

void kp_rows_end_batch(struct kp_rows *rows)
{
    push_queued_stacks(rows);
    rows->batch_resolver = NULL;
}

void kp_rows_finish(struct kp_rows *rows)
{
    kp_builder_finish(&rows->builder);
}

struct kp_table *kp_rows_read(struct kp_rows *rows, bool take)
{
    return kp_builder_read_by_time(&rows->builder, take);
}

struct kp_rows_totals kp_rows_totals(const struct kp_rows *rows)
{
    return rows->totals;
}
