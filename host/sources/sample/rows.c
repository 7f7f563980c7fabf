#include "sources/sample/rows.h"

#include "perf/data_source.h"
#include "perf/open.h"
#include "perf/tracepoint.h"

enum {
    // Tables share stacks and strings until these take so much; then a take starts afresh.
    GENERATION_BYTES = 4 << 20,
    RECENT_NAMES = 64,
    MAX_COLUMNS = 4096,
    MAX_LIKE_NAMES = 8, // past these, the number is one that no column has yet
};

enum standard_column {
    TIME,
    CPU,
    PID,
    TID,
    COMM,
    EVENT,
    PERIOD,
    IP,
    STACK,
    ADDR,
    PHYS_ADDR,
    LATENCY,
    BRANCHES,
    OP,
    SOURCE,
    SOURCE_RAW,
    HITM,
    L1D_MISS,
    LLC_MISS,
    TLB_MISS,
    CGROUP,
    DATA_PAGE_SIZE,
    CODE_PAGE_SIZE,
    STANDARD_COUNT,
};

static const struct {
    const char *name;
    const char *unit;
    uint64_t needs; // in sample_type; 0 if it is always there
    enum kp_type type;
    bool placed;
} STANDARD[STANDARD_COUNT] = {
    [TIME] = {"time", "ns", .type = KP_TYPE_INT64},
    [CPU] = {"cpu", .type = KP_TYPE_INT32},
    [PID] = {"pid", .type = KP_TYPE_INT32},
    [TID] = {"tid", .type = KP_TYPE_INT32},
    [COMM] = {"comm", .type = KP_TYPE_TEXT},
    [EVENT] = {"event", .type = KP_TYPE_TEXT},
    [PERIOD] = {"period", .type = KP_TYPE_INT64},
    [IP] = {"ip", .type = KP_TYPE_ADDRESS, .placed = true},
    [STACK] = {"stack", .needs = PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER,
               .type = KP_TYPE_STACK},
    [ADDR] = {"addr", .needs = PERF_SAMPLE_ADDR, .type = KP_TYPE_ADDRESS, .placed = true},
    [PHYS_ADDR] = {"phys_addr", .needs = PERF_SAMPLE_PHYS_ADDR, .type = KP_TYPE_ADDRESS},
    [LATENCY] = {"latency", "cycles", PERF_SAMPLE_WEIGHT_TYPE, .type = KP_TYPE_INT64},
    [BRANCHES] = {"branches", .needs = PERF_SAMPLE_BRANCH_STACK, .type = KP_TYPE_STACK},
    [OP] = {"op", .needs = PERF_SAMPLE_DATA_SRC, .type = KP_TYPE_TEXT},
    [SOURCE] = {"source", .needs = PERF_SAMPLE_DATA_SRC, .type = KP_TYPE_TEXT},
    [SOURCE_RAW] = {"source_raw", .needs = PERF_SAMPLE_DATA_SRC, .type = KP_TYPE_INT64},
    [HITM] = {"hitm", .needs = PERF_SAMPLE_DATA_SRC, .type = KP_TYPE_BOOL},
    [L1D_MISS] = {"l1d_miss", .needs = PERF_SAMPLE_DATA_SRC, .type = KP_TYPE_BOOL},
    [LLC_MISS] = {"llc_miss", .needs = PERF_SAMPLE_DATA_SRC, .type = KP_TYPE_BOOL},
    [TLB_MISS] = {"tlb_miss", .needs = PERF_SAMPLE_DATA_SRC, .type = KP_TYPE_BOOL},
    [CGROUP] = {"cgroup", .needs = PERF_SAMPLE_CGROUP, .type = KP_TYPE_TEXT},
    [DATA_PAGE_SIZE] = {"data_page_size", "bytes", PERF_SAMPLE_DATA_PAGE_SIZE,
                        .type = KP_TYPE_INT64},
    [CODE_PAGE_SIZE] = {"code_page_size", "bytes", PERF_SAMPLE_CODE_PAGE_SIZE,
                        .type = KP_TYPE_INT64},
};

struct slot {
    char *name;
    char *unit;
    enum kp_type type;
    bool placed;
    struct kp_column *column;
};

struct recent_name {
    char comm[KP_THREAD_NAME_SIZE];
    uint32_t id; // 0 if it is unset, or the empty name
};

// A counter or a tracepoint's field.
struct extra {
    size_t slot;
    double scale;
};

struct kp_rows_event {
    struct perf_event_attr attr;
    char *name;
    uint32_t name_id; // 0 until it is used in this generation
    kp_tracepoint_fields fields;
    size_t counter_count;
    KP_VEC(struct extra) extras; // the counters, then the fields
};

struct kp_rows {
    KP_VEC(struct kp_rows_event *) events;
    // The standard columns, where unwanted ones have no name; then the events' own.
    KP_VEC(struct slot) slots;
    struct kp_rows_totals totals;

    struct kp_stacks *stacks;
    struct kp_strings *strings;
    struct recent_name recent_names[RECENT_NAMES]; // by tid
};

static void start_generation(struct kp_rows *rows)
{
    if (rows->stacks)
        kp_stacks_release(rows->stacks);
    kp_strings_release(rows->strings);
    rows->stacks = kp_stacks_new();
    rows->strings = kp_strings_new();
    KP_VEC_EACH (event, &rows->events)
        (*event)->name_id = 0;
    memset(rows->recent_names, 0, sizeof(rows->recent_names));
}

static struct kp_column *new_column(const struct kp_rows *rows, const struct slot *slot)
{
    if (slot->type == KP_TYPE_TEXT)
        return kp_column_new_text(rows->strings);
    if (slot->type == KP_TYPE_STACK)
        return kp_column_new_stack(kp_stacks_dictionary(rows->stacks));
    if (slot->placed)
        return kp_column_new_located(kp_stacks_dictionary(rows->stacks),
                                     strcmp(slot->name, "addr") == 0 ? KP_ADDRESS_DATA
                                                                     : KP_ADDRESS_CODE);
    return kp_column_new(slot->type, slot->unit);
}

static void start_columns(struct kp_rows *rows)
{
    KP_VEC_EACH (slot, &rows->slots) {
        kp_column_release(slot->column);
        slot->column = slot->name ? new_column(rows, slot) : NULL;
    }
}

// A column is filled up only when it is next used, so a row costs the same among many events.
static struct kp_column *pad(struct kp_column *column, size_t count)
{
    while (column && column->count < count)
        kp_column_push_missing(column);
    return column;
}

// The column of a slot, ready for its value in the latest row; NULL if it is unwanted.
static struct kp_column *column_at(const struct kp_rows *rows, size_t slot)
{
    return pad(rows->slots.items[slot].column, rows->slots.items[TIME].column->count - 1);
}

static void name_slot(struct kp_rows *rows, struct slot *slot, const char *name, const char *unit)
{
    slot->name = kp_strdup(name);
    slot->unit = unit ? kp_strdup(unit) : NULL;
    slot->column = new_column(rows, slot);
}

static void add_standard_slots(struct kp_rows *rows, uint64_t sample_type)
{
    for (size_t i = 0; i < STANDARD_COUNT; i++) {
        struct slot *slot = &rows->slots.items[i];
        if (!slot->name && (!STANDARD[i].needs || (sample_type & STANDARD[i].needs)))
            name_slot(rows, slot, STANDARD[i].name, STANDARD[i].unit);
    }
}

// The index of the slot of that name, or their count.
static size_t find_slot(const struct kp_rows *rows, const char *name)
{
    size_t index = 0;
    KP_VEC_EACH (slot, &rows->slots) {
        if (slot->name && strcmp(slot->name, name) == 0)
            break;
        index++;
    }
    return index;
}

static bool is_standard(const struct kp_rows *rows, const char *name)
{
    static const char *const DERIVED[] = {"func", "inline_func", "module", "file", "line"};
    for (size_t i = 0; i < KP_COUNT(DERIVED); i++) {
        if (strcmp(DERIVED[i], name) == 0)
            return true;
    }
    return find_slot(rows, name) < STANDARD_COUNT;
}

static bool may_share(const struct kp_rows *rows, const struct kp_rows_event *event, size_t slot,
                      enum kp_type type)
{
    KP_VEC_EACH (extra, &event->extras) {
        if (extra->slot == slot)
            return false;
    }
    enum kp_type known = rows->slots.items[slot].type;
    return known == type || (known == KP_TYPE_INT64 && type == KP_TYPE_UINT64);
}

// Events share the column of a name. One that has another kind of value gets "name_2", and so on.
static void add_extra(struct kp_rows *rows, struct kp_rows_event *event, const char *given,
                      const char *unit, enum kp_type type, double scale)
{
    const char *prefix = is_standard(rows, given) ? "event_" : "";
    KP_AUTO_FREE char *name = kp_format("%s%s", prefix, given);
    size_t index;
    for (int number = 2; (index = find_slot(rows, name)) < rows->slots.count &&
                         !may_share(rows, event, index, type);
         number = KP_MAX(number + 1, number < MAX_LIKE_NAMES ? 0 : (int)rows->slots.count)) {
        free(name);
        name = kp_format("%s%s_%d", prefix, given, number);
    }
    if (index == rows->slots.count) {
        KP_VEC_PUSH(&rows->slots, (struct slot){.type = type});
        name_slot(rows, &rows->slots.items[index], name, unit);
    }
    KP_VEC_PUSH(&event->extras, (struct extra){index, scale});
}

// Periods are a duration only if all events are clocks.
static void set_period_unit(struct kp_rows *rows, const struct perf_event_attr *attr)
{
    struct slot *period = &rows->slots.items[PERIOD];
    bool is_duration = kp_perf_is_clock(attr) && (period->unit || rows->events.count == 0);
    free(period->unit);
    period->unit = is_duration ? kp_strdup("ns") : NULL;
    kp_column_set_unit(period->column, is_duration ? "ns" : "");
}

struct kp_rows *kp_rows_new(void)
{
    struct kp_rows *rows = KP_NEW(struct kp_rows);
    start_generation(rows);
    for (size_t i = 0; i < STANDARD_COUNT; i++)
        KP_VEC_PUSH(&rows->slots,
                    (struct slot){.type = STANDARD[i].type, .placed = STANDARD[i].placed});
    add_standard_slots(rows, 0);
    return rows;
}

struct kp_rows_event *kp_rows_add_event(struct kp_rows *rows, const struct kp_rows_plan *plan,
                                        struct kp_error *err)
{
    kp_tracepoint_fields fields = {0};
    if (plan->tracepoint_format && !kp_tracepoint_parse(&fields, plan->tracepoint_format, err))
        return NULL;
    if (rows->slots.count + plan->counter_count + fields.count > MAX_COLUMNS) {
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

    add_standard_slots(rows,
                       plan->attr->sample_type | (plan->with_stack ? PERF_SAMPLE_CALLCHAIN : 0));
    for (size_t i = 0; i < plan->counter_count; i++) {
        const struct kp_rows_counter *counter = &plan->counters[i];
        add_extra(rows, event, counter->column, counter->unit,
                  counter->scale == 1 ? KP_TYPE_INT64 : KP_TYPE_DOUBLE, counter->scale);
    }
    KP_VEC_EACH (field, &fields)
        add_extra(rows, event, field->name, NULL, field->type, 1);
    return event;
}

void kp_rows_free(struct kp_rows *rows)
{
    KP_VEC_EACH (slot, &rows->slots) {
        kp_column_release(slot->column);
        free(slot->name);
        free(slot->unit);
    }
    KP_VEC_FREE(&rows->slots);
    KP_VEC_EACH (event, &rows->events) {
        kp_tracepoint_free(&(*event)->fields);
        KP_VEC_FREE(&(*event)->extras);
        free((*event)->name);
        free(*event);
    }
    KP_VEC_FREE(&rows->events);
    kp_stacks_release(rows->stacks);
    kp_strings_release(rows->strings);
    free(rows);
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
    struct kp_column *column = rows->slots.items[COMM].column;
    if (!thread->named) {
        kp_column_push_missing(column);
        return;
    }
    struct recent_name *recent = &rows->recent_names[(uint32_t)tid % RECENT_NAMES];
    if (memcmp(recent->comm, thread->comm, sizeof(recent->comm)) != 0) {
        memcpy(recent->comm, thread->comm, sizeof(recent->comm));
        recent->id = kp_strings_intern_text(rows->strings, thread->comm);
    }
    kp_column_push_id(column, recent->id);
}

static void push_stack(struct kp_rows *rows, const struct perf_event_attr *attr,
                       struct kp_resolver *resolver, const struct kp_sample *sample)
{
    enum kp_unwind_end end;
    kp_column_push_id(column_at(rows, STACK),
                      kp_resolver_stack(resolver, attr, sample, rows->stacks, &end));
    rows->totals.too_deep += end == KP_UNWIND_TOO_DEEP;
    rows->totals.unreadable += end == KP_UNWIND_UNREADABLE;
    rows->totals.no_caller += end == KP_UNWIND_NO_CALLER;
}

// A PMU writes 0 for what it did not measure.
static void push_unless_zero(const struct kp_rows *rows, size_t slot, uint64_t value)
{
    if (value)
        kp_column_push_uint64(column_at(rows, slot), value);
}

static void push_text(const struct kp_rows *rows, size_t slot, const char *text)
{
    if (text)
        kp_column_push_text(column_at(rows, slot), text, strlen(text));
}

static void push_answer(const struct kp_rows *rows, size_t slot, enum kp_answer answer)
{
    if (answer != KP_ANSWER_UNKNOWN)
        kp_column_push_bool(column_at(rows, slot), answer == KP_ANSWER_YES);
}

static void push_access(const struct kp_rows *rows, uint64_t data_source)
{
    struct kp_access access = kp_access_of(data_source);
    push_unless_zero(rows, SOURCE_RAW, data_source);
    push_text(rows, OP, access.op);
    push_text(rows, SOURCE, access.source);
    push_answer(rows, HITM, access.hitm);
    push_answer(rows, L1D_MISS, access.l1d_miss);
    push_answer(rows, LLC_MISS, access.llc_miss);
    push_answer(rows, TLB_MISS, access.tlb_miss);
}

static void push_addresses(struct kp_rows *rows, const struct perf_event_attr *attr,
                           struct kp_resolver *resolver, const struct kp_sample *sample)
{
    if (attr->sample_type & PERF_SAMPLE_IP)
        kp_column_push_located(column_at(rows, IP), sample->ip,
                               kp_resolver_code(resolver, sample, rows->stacks));
    if (sample->addr)
        kp_column_push_located(
            column_at(rows, ADDR), sample->addr,
            kp_stacks_location(rows->stacks, kp_resolver_data(resolver, sample->addr)));
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        kp_column_push_id(column_at(rows, BRANCHES),
                          kp_resolver_branches(resolver, sample, rows->stacks));
}

static void push_extras(const struct kp_rows *rows, const struct kp_rows_event *event,
                        const struct kp_sample *sample, const uint64_t *changes)
{
    for (size_t i = 0; i < event->extras.count; i++) {
        const struct extra *extra = &event->extras.items[i];
        struct kp_column *column = column_at(rows, extra->slot);
        if (i >= event->counter_count)
            kp_tracepoint_push(&event->fields.items[i - event->counter_count], sample->raw, column);
        else if (column->type == KP_TYPE_DOUBLE)
            kp_column_push_double(column, (double)changes[i] * extra->scale);
        else
            kp_column_push_int64(column, (int64_t)changes[i]);
    }
}

void kp_rows_add(struct kp_rows *rows, struct kp_rows_event *event, struct kp_resolver *resolver,
                 const struct kp_sample *sample, const struct kp_thread *thread,
                 const uint64_t *changes)
{
    const struct slot *slots = rows->slots.items;
    uint64_t type = event->attr.sample_type;
    kp_resolver_begin(resolver, sample);
    rows->totals.rows++;
    if (!event->name_id)
        event->name_id = kp_strings_intern_text(rows->strings, event->name);
    // `perf record --off-cpu` gives its totals made-up times near the end of the range.
    if ((type & PERF_SAMPLE_TIME) && sample->time_ns <= INT64_MAX)
        kp_column_push_int64(slots[TIME].column, (int64_t)sample->time_ns);
    else
        kp_column_push_missing(slots[TIME].column);
    push_id_of(slots[CPU].column, type & PERF_SAMPLE_CPU ? (int32_t)sample->cpu : -1);
    push_id_of(slots[PID].column, sample->pid);
    push_id_of(slots[TID].column, sample->tid);
    push_comm(rows, sample->tid, thread);
    kp_column_push_id(slots[EVENT].column, event->name_id);
    kp_column_push_int64(slots[PERIOD].column, (int64_t)sample->period);
    push_addresses(rows, &event->attr, resolver, sample);

    push_unless_zero(rows, PHYS_ADDR, sample->phys_addr);
    push_unless_zero(rows, LATENCY, sample->weight);
    push_unless_zero(rows, DATA_PAGE_SIZE, sample->data_page_size);
    push_unless_zero(rows, CODE_PAGE_SIZE, sample->code_page_size);
    push_text(rows, CGROUP, sample->cgroup_path);
    if (sample->data_source)
        push_access(rows, sample->data_source);
    push_extras(rows, event, sample, changes);
    if (slots[STACK].column)
        push_stack(rows, &event->attr, resolver, sample);
}

void kp_rows_finish(struct kp_rows *rows)
{
    kp_stacks_seal(rows->stacks);
}

struct kp_table *kp_rows_read(struct kp_rows *rows, bool take)
{
    KP_AUTO_TABLE struct kp_table *table = kp_table_new();
    KP_VEC_EACH (slot, &rows->slots) {
        struct kp_column *column = pad(slot->column, rows->slots.items[TIME].column->count);
        if (column && take)
            kp_column_trim(column);
        if (column)
            kp_table_add(table, slot->name,
                         take ? kp_column_retain(column)
                              : kp_column_slice(column, 0, column->count));
    }
    if (take) {
        if (kp_stacks_bytes(rows->stacks) + kp_strings_bytes(rows->strings) > GENERATION_BYTES) {
            kp_stacks_seal(rows->stacks);
            start_generation(rows);
        }
        start_columns(rows);
    }
    return kp_table_sort_by(table, "time");
}

struct kp_rows_totals kp_rows_totals(const struct kp_rows *rows)
{
    return rows->totals;
}
