#include "formats/perfdata/plan.h"

#include "perf/branches/filter.h"
#include "perf/events/generic.h"
#include "stack/symbolizer.h"

#include <fnmatch.h>

#define MAX_MEMBERS 64

static const struct {
    const char *name;
    enum kp_type type; // any number will do for an INT64
    uint64_t bit;
} COLUMNS[KP_COLUMN_COUNT] = {
    [KP_COLUMN_IP] = {"ip", KP_TYPE_ADDRESS, 0},
    [KP_COLUMN_PID] = {"pid", KP_TYPE_INT64, 0},
    [KP_COLUMN_TID] = {"tid", KP_TYPE_INT64, 0},
    [KP_COLUMN_TIME] = {"time", KP_TYPE_INT64, 0},
    [KP_COLUMN_ADDR] = {"addr", KP_TYPE_ADDRESS, PERF_SAMPLE_ADDR},
    [KP_COLUMN_CPU] = {"cpu", KP_TYPE_INT64, 0},
    [KP_COLUMN_PERIOD] = {"period", KP_TYPE_INT64, 0},
    [KP_COLUMN_STACK] = {"stack", KP_TYPE_STACK, PERF_SAMPLE_CALLCHAIN},
    [KP_COLUMN_BRANCHES] = {"branches", KP_TYPE_STACK, PERF_SAMPLE_BRANCH_STACK},
    [KP_COLUMN_BRANCH_FLAGS] = {"branch_flags", KP_TYPE_TEXT, 0},
    [KP_COLUMN_LATENCY] = {"latency", KP_TYPE_INT64, PERF_SAMPLE_WEIGHT},
    [KP_COLUMN_INSTRUCTION_LATENCY] = {"instruction_latency", KP_TYPE_INT64,
                                       PERF_SAMPLE_WEIGHT_STRUCT},
    [KP_COLUMN_RETIRE_LATENCY] = {"retire_latency", KP_TYPE_INT64, PERF_SAMPLE_WEIGHT_STRUCT},
    [KP_COLUMN_DATA_SOURCE] = {"source_raw", KP_TYPE_INT64, PERF_SAMPLE_DATA_SRC},
    [KP_COLUMN_TRANSACTION] = {"transaction", KP_TYPE_UINT64, PERF_SAMPLE_TRANSACTION},
    [KP_COLUMN_PHYS_ADDR] = {"phys_addr", KP_TYPE_ADDRESS, PERF_SAMPLE_PHYS_ADDR},
    [KP_COLUMN_CGROUP] = {"cgroup", KP_TYPE_TEXT, PERF_SAMPLE_CGROUP},
    [KP_COLUMN_DATA_PAGE_SIZE] = {"data_page_size", KP_TYPE_INT64, PERF_SAMPLE_DATA_PAGE_SIZE},
    [KP_COLUMN_CODE_PAGE_SIZE] = {"code_page_size", KP_TYPE_INT64, PERF_SAMPLE_CODE_PAGE_SIZE},
    [KP_COLUMN_COMM] = {"comm", KP_TYPE_TEXT, 0},
    [KP_COLUMN_EVENT] = {"event", KP_TYPE_TEXT, 0},
};

// Only the kinds of branch are kept: a reader would look for more fields, or a call stack, for
// other bits. A call stack's branches are calls.
static uint64_t branch_sample_type_of(const struct kp_table *table)
{
    uint64_t bits;
    if (!kp_branch_filter_parse(kp_table_stat_text(table, "branch_filter"), &bits,
                                &(struct kp_error){0}))
        return PERF_SAMPLE_BRANCH_ANY;
    return bits & PERF_SAMPLE_BRANCH_CALL_STACK ? PERF_SAMPLE_BRANCH_ANY_CALL
                                                : bits & (PERF_SAMPLE_BRANCH_NO_FLAGS - 1);
}

static void find_columns(struct kp_sample_plan *plan, const struct kp_table *table)
{
    plan->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD;
    for (size_t i = 0; i < KP_COLUMN_COUNT; i++) {
        const struct kp_column *column = kp_table_column(table, COLUMNS[i].name);
        // A row of a grouped table stands for several samples, and a traced one for its time.
        if (i == KP_COLUMN_PERIOD && !column && !(column = kp_table_column(table, "dur")))
            column = kp_table_column(table, "count");
        if (!column || (COLUMNS[i].type == KP_TYPE_INT64 ? !kp_type_is_number(column->type)
                                                         : column->type != COLUMNS[i].type))
            continue;
        plan->columns[i] = column;
        plan->sample_type |= COLUMNS[i].bit;
    }
    plan->periods = kp_table_totals(table, plan->columns[KP_COLUMN_PERIOD]);
    plan->columns[KP_COLUMN_IP] = kp_table_code_column(table);
    if (!plan->columns[KP_COLUMN_BRANCHES])
        plan->columns[KP_COLUMN_BRANCH_FLAGS] = NULL;
    else
        plan->branch_sample_type = branch_sample_type_of(table);
    // The two kinds of weight share one word.
    if (plan->sample_type & PERF_SAMPLE_WEIGHT_STRUCT)
        plan->sample_type &= ~(uint64_t)PERF_SAMPLE_WEIGHT;
}

// Whether a reader gets the column back from the standard fields.
static bool is_standard(const struct kp_sample_plan *plan, const struct kp_field *field)
{
    static const char *const OF_SOURCE[] = {"op",       "source",   "hitm",
                                            "l1d_miss", "llc_miss", "tlb_miss"};
    bool found = kp_is_derived_from_code(field->name);
    for (size_t i = 0; i < KP_COLUMN_COUNT; i++)
        found |= plan->columns[i] == field->column;
    for (size_t i = 0; plan->columns[KP_COLUMN_DATA_SOURCE] && i < KP_COUNT(OF_SOURCE); i++)
        found |= strcmp(field->name, OF_SOURCE[i]) == 0;
    return found;
}

// Gives the keys of the events in the order of their first rows.
static void count_values(struct kp_sample_plan *plan, const struct kp_table *table,
                         struct kp_column *keys)
{
    for (size_t row = 0; row < table->rows; row++) {
        uint32_t key = kp_sample_plan_key(plan, row);
        struct kp_planned_event *event = kp_map_get(&plan->events, key);
        if (!event) {
            event = kp_map_put(&plan->events, key)->pointer = KP_NEW(struct kp_planned_event);
            event->present = kp_alloc(table->fields.count, sizeof(*event->present));
            event->first_row = row;
            kp_column_push_id(keys, key);
        }
        event->rows++;
        for (size_t i = 0; i < table->fields.count; i++)
            event->present[i] += !kp_column_is_missing(table->fields.items[i].column, row);
    }
}

static bool is_tracepoint(const char *name)
{
    return fnmatch("+([[:alnum:]_-]):+([[:alnum:]_])", name, FNM_EXTMATCH) == 0 &&
           fnmatch(":+([ukhIGHpPSDWeb])", strchr(name, ':'), FNM_EXTMATCH) != 0;
}

// A Table has only an event's name and the unit of its `counts`, which may be NULL, so the rest of
// its attr is what those imply.
static struct perf_event_attr attr_of(const struct kp_sample_plan *plan, const char *name,
                                      const struct kp_column *counts)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_RAW,
        .sample_type = plan->sample_type,
        .sample_period = 1,
        .sample_max_stack = UINT16_MAX,
        .cgroup = plan->columns[KP_COLUMN_CGROUP] != NULL,
        .branch_sample_type = plan->branch_sample_type,
    };
    KP_AUTO_FREE char *plain = kp_format("%.*s", (int)strcspn(name, ":"), name);
    struct kp_generic_event generic;
    if (kp_generic_find(plain, &generic)) {
        attr.type = generic.type;
        attr.config = generic.config;
    } else if (counts && strcmp(counts->unit, "ns") == 0) {
        attr.type = PERF_TYPE_SOFTWARE;
        attr.config = PERF_COUNT_SW_CPU_CLOCK;
    }
    return attr;
}

static void add_once(kp_field_list *list, const struct kp_field *field)
{
    KP_VEC_EACH (listed, list) {
        if (*listed == field)
            return;
    }
    KP_VEC_PUSH(list, field);
}

static const char *event_name(const struct kp_sample_plan *plan, const struct kp_table *table,
                              uint32_t key)
{
    if (key)
        return kp_strings_get(plan->columns[KP_COLUMN_EVENT]->strings, key).bytes;
    const char *name = kp_table_stat_text(table, "event");
    return name ? name : "samples";
}

int64_t kp_sample_plan_number(const struct kp_sample_plan *plan, enum kp_sample_column which,
                              size_t row, int64_t absent)
{
    const struct kp_column *column =
        which == KP_COLUMN_PERIOD ? plan->periods : plan->columns[which];
    if (!column || kp_column_is_missing(column, row))
        return absent;
    if (column->type == KP_TYPE_INT32)
        return column->int32s[row];
    if (column->type != KP_TYPE_DOUBLE)
        return column->int64s[row];
    double value = column->doubles[row];
    return value >= 0 && value < 0x1p63 ? (int64_t)(value + 0.5) : absent;
}

// Shares out the columns that are not standard among an event's fields, its members and `dropped`.
static void place_columns(const struct kp_sample_plan *plan, const struct kp_table *table,
                          struct kp_planned_event *event, const struct kp_group_event *sampled,
                          kp_field_list *dropped)
{
    for (size_t i = 0; i < table->fields.count; i++) {
        const struct kp_field *field = &table->fields.items[i];
        bool is_whole = event->present[i] == event->rows;
        bool is_counter = is_whole && kp_counters_can_hold(table, field);
        if (event->present[i] == 0 || is_standard(plan, field))
            continue;
        if (is_counter && strcmp(field->name, sampled->name) == 0)
            event->own_counts = field->column;
        else if (is_counter && event->members.count < MAX_MEMBERS)
            KP_VEC_PUSH(&event->members, field);
        else if (is_whole && sampled->attr.type == PERF_TYPE_TRACEPOINT &&
                 kp_fields_can_hold(field) && event->fields.count < KP_MAX_FIELDS)
            KP_VEC_PUSH(&event->fields, field);
        else
            add_once(dropped, field);
    }
}

static uint64_t add_group(const struct kp_sample_plan *plan, struct kp_perfdata_output *output,
                          struct kp_planned_event *event, const struct kp_group_event *sampled,
                          struct kp_error *err)
{
    struct kp_group_event events[1 + MAX_MEMBERS] = {*sampled};
    size_t count = 1;
    KP_VEC_EACH (member, &event->members)
        events[count++] = (struct kp_group_event){
            (*member)->name, attr_of(plan, (*member)->name, (*member)->column)};
    uint64_t time_ns = (uint64_t)kp_sample_plan_number(plan, KP_COLUMN_TIME, event->first_row, 0);
    event->group = kp_counters_group(&output->groups, output->writer, events, count, time_ns, err);
    return event->group ? kp_counters_id(event->group) : 0;
}

bool kp_sample_plan_make(struct kp_sample_plan *plan, struct kp_perfdata_output *output,
                         const struct kp_table *table, kp_field_list *dropped, struct kp_error *err)
{
    *plan = (struct kp_sample_plan){0};
    find_columns(plan, table);
    KP_AUTO_COLUMN struct kp_column *keys = kp_column_new(KP_TYPE_INT32, NULL);
    count_values(plan, table, keys);
    for (size_t k = 0; k < keys->count; k++) {
        struct kp_planned_event *event = kp_map_get(&plan->events, keys->ids[k]);
        const char *name = event_name(plan, table, keys->ids[k]);
        struct kp_group_event sampled = {name,
                                         attr_of(plan, name, plan->columns[KP_COLUMN_PERIOD])};
        if (is_tracepoint(name))
            sampled.attr.type = PERF_TYPE_TRACEPOINT;
        place_columns(plan, table, event, &sampled, dropped);
        if (sampled.attr.type == PERF_TYPE_TRACEPOINT) {
            sampled.attr.sample_type |= PERF_SAMPLE_RAW;
            sampled.attr.config = event->tracepoint =
                kp_formats_add(&output->formats, output->writer, name, &event->fields);
        }
        event->id = event->own_counts || event->members.count
                        ? add_group(plan, output, event, &sampled, err)
                        : kp_writer_event(output->writer, name, &sampled.attr, err);
        if (!event->id)
            return false;
    }
    return true;
}

void kp_sample_plan_free(struct kp_sample_plan *plan)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&plan->events, entry));) {
        struct kp_planned_event *event = entry->pointer;
        KP_VEC_FREE(&event->fields);
        KP_VEC_FREE(&event->members);
        free(event->present);
        free(event);
    }
    kp_map_free(&plan->events);
    kp_column_release(plan->periods);
}
