#include "record/rows.h"

#include "pmu/open.h"
#include "record/tracepoint.h"

enum {
    // Tables share stacks and strings until these take so much; then a take starts afresh.
    GENERATION_BYTES = 4 << 20,
    RECENT_NAMES = 64,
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
    [STACK] = {"stack", .needs = PERF_SAMPLE_CALLCHAIN, .type = KP_TYPE_STACK},
    [ADDR] = {"addr", .needs = PERF_SAMPLE_ADDR, .type = KP_TYPE_ADDRESS, .placed = true},
    [PHYS_ADDR] = {"phys_addr", .needs = PERF_SAMPLE_PHYS_ADDR, .type = KP_TYPE_ADDRESS},
    [LATENCY] = {"latency", "cycles", PERF_SAMPLE_WEIGHT_TYPE, .type = KP_TYPE_INT64},
    [BRANCHES] = {"branches", .needs = PERF_SAMPLE_BRANCH_STACK, .type = KP_TYPE_STACK},
};

struct slot {
    char *name;
    char *unit;
    enum kp_type type;
    bool placed;
    double scale;
    struct kp_column *column;
};

struct recent_name {
    char comm[KP_COMM_SIZE];
    uint32_t id; // 0 if it is unset, or the empty name
};

struct kp_rows {
    struct perf_event_attr attr;
    char *event;
    kp_tracepoint_fields fields;
    // The standard columns, where unwanted ones have no name; the counters; the fields.
    KP_VEC(struct slot) slots;
    size_t counter_count;
    struct kp_rows_totals totals;

    struct kp_stacks *stacks;
    struct kp_strings *strings;
    uint32_t event_id;
    struct recent_name recent_names[RECENT_NAMES]; // by tid
};

static void start_generation(struct kp_rows *rows)
{
    if (rows->stacks)
        kp_stacks_release(rows->stacks);
    kp_strings_release(rows->strings);
    rows->stacks = kp_stacks_new();
    rows->strings = kp_strings_new();
    rows->event_id = kp_strings_intern_text(rows->strings, rows->event);
    memset(rows->recent_names, 0, sizeof(rows->recent_names));
}

static struct kp_column *new_column(const struct kp_rows *rows, const struct slot *slot)
{
    if (slot->type == KP_TYPE_TEXT)
        return kp_column_new_text(rows->strings);
    if (slot->type == KP_TYPE_STACK)
        return kp_column_new_stack(kp_stacks_dictionary(rows->stacks));
    if (slot->placed)
        return kp_column_new_placed(kp_stacks_dictionary(rows->stacks));
    return kp_column_new(slot->type, slot->unit);
}

static void start_columns(struct kp_rows *rows)
{
    KP_VEC_EACH (slot, &rows->slots) {
        kp_column_release(slot->column);
        slot->column = slot->name ? new_column(rows, slot) : NULL;
    }
}

static bool is_taken(const struct kp_rows *rows, const char *name)
{
    static const char *const DERIVED[] = {"func", "inline_func", "module", "file", "line"};
    for (size_t i = 0; i < KP_COUNT(DERIVED); i++) {
        if (strcmp(DERIVED[i], name) == 0)
            return true;
    }
    KP_VEC_EACH (slot, &rows->slots) {
        if (slot->name && strcmp(slot->name, name) == 0)
            return true;
    }
    return false;
}

static void add_slot(struct kp_rows *rows, const char *name, const char *unit, struct slot slot)
{
    if (name)
        slot.name = kp_format("%s%s", is_taken(rows, name) ? "event_" : "", name);
    slot.unit = unit ? kp_strdup(unit) : NULL;
    KP_VEC_PUSH(&rows->slots, slot);
}

static void add_slots(struct kp_rows *rows, const struct kp_rows_plan *plan)
{
    const struct perf_event_attr *attr = plan->attr;
    for (size_t i = 0; i < STANDARD_COUNT; i++) {
        bool wanted = !STANDARD[i].needs || (attr->sample_type & STANDARD[i].needs);
        add_slot(rows, wanted ? STANDARD[i].name : NULL,
                 i == PERIOD && kp_perf_is_clock(attr) ? "ns" : STANDARD[i].unit,
                 (struct slot){.type = STANDARD[i].type, .placed = STANDARD[i].placed});
    }
    for (size_t i = 0; i < plan->counter_count; i++) {
        const struct kp_rows_counter *counter = &plan->counters[i];
        enum kp_type type = counter->scale == 1 ? KP_TYPE_INT64 : KP_TYPE_DOUBLE;
        add_slot(rows, counter->column, counter->unit,
                 (struct slot){.type = type, .scale = counter->scale});
    }
    KP_VEC_EACH (field, &rows->fields)
        add_slot(rows, field->name, NULL, (struct slot){.type = field->type});
}

struct kp_rows *kp_rows_new(const struct kp_rows_plan *plan, struct kp_error *err)
{
    kp_tracepoint_fields fields = {0};
    if (plan->tracepoint_format && !kp_tracepoint_parse(&fields, plan->tracepoint_format, err))
        return NULL;
    struct kp_rows *rows = KP_NEW(struct kp_rows);
    rows->attr = *plan->attr;
    rows->event = kp_strdup(plan->event);
    rows->fields = fields;
    rows->counter_count = plan->counter_count;
    add_slots(rows, plan);
    start_generation(rows);
    start_columns(rows);
    return rows;
}

void kp_rows_free(struct kp_rows *rows)
{
    KP_VEC_EACH (slot, &rows->slots) {
        kp_column_release(slot->column);
        free(slot->name);
        free(slot->unit);
    }
    KP_VEC_FREE(&rows->slots);
    kp_tracepoint_free(&rows->fields);
    kp_stacks_release(rows->stacks);
    kp_strings_release(rows->strings);
    free(rows->event);
    free(rows);
}

// The kernel writes -1 for a task that has given up its ids, late in its exit.
static void push_task_id(struct kp_column *column, pid_t id)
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
    if (memcmp(recent->comm, thread->comm, KP_COMM_SIZE) != 0) {
        memcpy(recent->comm, thread->comm, KP_COMM_SIZE);
        recent->id = kp_strings_intern_text(rows->strings, thread->comm);
    }
    kp_column_push_id(column, recent->id);
}

static void push_stack(struct kp_rows *rows, struct kp_locator *locator,
                       const struct kp_sample *sample)
{
    enum kp_unwind_end end;
    kp_column_push_id(rows->slots.items[STACK].column,
                      kp_locator_stack(locator, &rows->attr, sample, rows->stacks, &end));
    rows->totals.too_deep += end == KP_UNWIND_TOO_DEEP;
    rows->totals.unreadable += end == KP_UNWIND_UNREADABLE;
    rows->totals.no_caller += end == KP_UNWIND_NO_CALLER;
}

// A PMU writes 0 for what it did not measure.
static void push_unless_zero(struct kp_column *column, uint64_t value)
{
    if (column && value)
        kp_column_push_uint64(column, value);
    else if (column)
        kp_column_push_missing(column);
}

static void push_addresses(struct kp_rows *rows, struct kp_locator *locator,
                           const struct kp_sample *sample)
{
    const struct slot *slots = rows->slots.items;
    kp_locator_begin(locator, sample);
    struct kp_place code = {0};
    if (sample->cpu_mode == PERF_RECORD_MISC_KERNEL || sample->cpu_mode == PERF_RECORD_MISC_USER)
        code = kp_locator_place(locator, sample->ip, sample->cpu_mode == PERF_RECORD_MISC_KERNEL);
    kp_column_push_placed(slots[IP].column, sample->ip, kp_stacks_place(rows->stacks, code));

    if (slots[STACK].column)
        push_stack(rows, locator, sample);
    if (slots[ADDR].column && sample->addr) {
        struct kp_place data = kp_locator_data(locator, sample->addr);
        kp_column_push_placed(slots[ADDR].column, sample->addr,
                              kp_stacks_place(rows->stacks, data));
    } else {
        push_unless_zero(slots[ADDR].column, 0);
    }
    push_unless_zero(slots[PHYS_ADDR].column, sample->phys_addr);
    push_unless_zero(slots[LATENCY].column, sample->weight);
    if (slots[BRANCHES].column)
        kp_column_push_id(slots[BRANCHES].column,
                          kp_locator_branches(locator, sample, rows->stacks));
}

void kp_rows_add(struct kp_rows *rows, struct kp_locator *locator, const struct kp_sample *sample,
                 const struct kp_thread *thread, const uint64_t *changes)
{
    const struct slot *slots = rows->slots.items;
    rows->totals.rows++;
    kp_column_push_int64(slots[TIME].column, (int64_t)sample->time_ns);
    kp_column_push_int32(slots[CPU].column, (int32_t)sample->cpu);
    push_task_id(slots[PID].column, sample->pid);
    push_task_id(slots[TID].column, sample->tid);
    push_comm(rows, sample->tid, thread);
    kp_column_push_id(slots[EVENT].column, rows->event_id);
    kp_column_push_int64(slots[PERIOD].column, (int64_t)sample->period);
    push_addresses(rows, locator, sample);

    const struct slot *slot = slots + STANDARD_COUNT;
    for (size_t i = 0; i < rows->counter_count; i++, slot++) {
        if (slot->type == KP_TYPE_DOUBLE)
            kp_column_push_double(slot->column, (double)changes[i] * slot->scale);
        else
            kp_column_push_int64(slot->column, (int64_t)changes[i]);
    }
    KP_VEC_EACH (field, &rows->fields)
        kp_tracepoint_push(field, sample->raw, (slot++)->column);
}

void kp_rows_finish(struct kp_rows *rows)
{
    kp_stacks_seal(rows->stacks);
}

struct kp_table *kp_rows_read(struct kp_rows *rows, bool take)
{
    KP_AUTO_TABLE struct kp_table *table = kp_table_new();
    KP_VEC_EACH (slot, &rows->slots) {
        struct kp_column *column = slot->column;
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
