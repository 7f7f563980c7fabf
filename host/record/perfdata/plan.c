#include "record/perfdata/plan.h"

#include "pmu/generic.h"
#include "stack/namer.h"

#include <fnmatch.h>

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
    [KP_COLUMN_LATENCY] = {"latency", KP_TYPE_INT64, PERF_SAMPLE_WEIGHT},
    [KP_COLUMN_DATA_SOURCE] = {"source_raw", KP_TYPE_INT64, PERF_SAMPLE_DATA_SRC},
    [KP_COLUMN_PHYS_ADDR] = {"phys_addr", KP_TYPE_ADDRESS, PERF_SAMPLE_PHYS_ADDR},
    [KP_COLUMN_DATA_PAGE_SIZE] = {"data_page_size", KP_TYPE_INT64, PERF_SAMPLE_DATA_PAGE_SIZE},
    [KP_COLUMN_CODE_PAGE_SIZE] = {"code_page_size", KP_TYPE_INT64, PERF_SAMPLE_CODE_PAGE_SIZE},
    [KP_COLUMN_COMM] = {"comm", KP_TYPE_TEXT, 0},
    [KP_COLUMN_EVENT] = {"event", KP_TYPE_TEXT, 0},
};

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
    plan->columns[KP_COLUMN_IP] = kp_table_code_column(table);
}

// Whether a reader gets the column back from the standard fields.
static bool is_standard(const struct kp_sample_plan *plan, const struct kp_field *field)
{
    static const char *const OF_CODE[] = {"func", "inline_func", "module", "file", "line"};
    static const char *const OF_SOURCE[] = {"op",       "source",   "hitm",
                                            "l1d_miss", "llc_miss", "tlb_miss"};
    bool found = false;
    for (size_t i = 0; i < KP_COLUMN_COUNT; i++)
        found |= plan->columns[i] == field->column;
    for (size_t i = 0; i < KP_COUNT(OF_CODE); i++)
        found |= strcmp(field->name, OF_CODE[i]) == 0;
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
            kp_column_push_id(keys, key);
        }
        event->rows++;
        for (size_t i = 0; i < table->fields.count; i++)
            event->present[i] += !kp_column_is_missing(table->fields.items[i].column, row);
    }
}

// A Table has only an event's name, so the rest of its attr is what that implies.
static struct perf_event_attr attr_of(const struct kp_sample_plan *plan, const char *name)
{
    struct perf_event_attr attr = {
        .type = PERF_TYPE_RAW,
        .sample_type = plan->sample_type,
        .sample_period = 1,
        .sample_max_stack = UINT16_MAX,
        .branch_sample_type = plan->columns[KP_COLUMN_BRANCHES] ? PERF_SAMPLE_BRANCH_ANY : 0,
    };
    const struct kp_column *period = plan->columns[KP_COLUMN_PERIOD];
    const char *rest = strchrnul(name, ':');
    KP_AUTO_FREE char *plain = kp_format("%.*s", (int)(rest - name), name);
    struct kp_generic_event generic;
    if (kp_generic_find(plain, &generic)) {
        attr.type = generic.type;
        attr.config = generic.config;
    } else if (fnmatch("+([[:alnum:]_-]):+([[:alnum:]_])", name, FNM_EXTMATCH) == 0 &&
               fnmatch(":+([ukhIGHpPSDWeb])", rest, FNM_EXTMATCH) != 0) {
        attr.type = PERF_TYPE_TRACEPOINT;
        attr.sample_type |= PERF_SAMPLE_RAW;
    } else if (period && strcmp(period->unit, "ns") == 0) {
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
    KP_VEC_EACH (stat, &table->stats) {
        if (stat->text && strcmp(stat->name, "event") == 0)
            return stat->text;
    }
    return "samples";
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
        struct perf_event_attr attr = attr_of(plan, name);
        bool is_tracepoint = attr.type == PERF_TYPE_TRACEPOINT;
        for (size_t i = 0; i < table->fields.count; i++) {
            const struct kp_field *field = &table->fields.items[i];
            if (event->present[i] == 0 || is_standard(plan, field))
                continue;
            bool fits = is_tracepoint && event->present[i] == event->rows &&
                        kp_fields_can_hold(field) && event->fields.count < KP_MAX_FIELDS;
            add_once(fits ? &event->fields : dropped, field);
        }
        if (is_tracepoint)
            attr.config = event->tracepoint =
                kp_formats_add(&output->formats, output->writer, name, &event->fields);
        event->id = kp_writer_event(output->writer, name, &attr, err);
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
        free(event->present);
        free(event);
    }
    kp_map_free(&plan->events);
}
