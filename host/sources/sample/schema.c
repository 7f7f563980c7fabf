#include "sources/sample/schema.h"

#include "perf/open.h"
#include "stack/symbolizer.h"

enum {
    MAX_LIKE_NAMES = 8, // past these, the number is one that no column has yet
};

static const struct {
    struct kp_column_spec spec;
    uint64_t needs; // in sample_type; 0 if it is always there
} STANDARD[KP_ROWS_STANDARD_COUNT] = {
    [KP_ROWS_TIME] = {{"time", .type = KP_TYPE_INT64, .unit = "ns"}, 0},
    [KP_ROWS_CPU] = {{"cpu", .type = KP_TYPE_INT32}, 0},
    [KP_ROWS_PID] = {{"pid", .type = KP_TYPE_INT32}, 0},
    [KP_ROWS_TID] = {{"tid", .type = KP_TYPE_INT32}, 0},
    [KP_ROWS_GOROUTINE] = {{"goroutine", .type = KP_TYPE_INT64}, 0},
    [KP_ROWS_COMM] = {{"comm", .type = KP_TYPE_TEXT}, 0},
    [KP_ROWS_EVENT] = {{"event", .type = KP_TYPE_TEXT}, 0},
    [KP_ROWS_PERIOD] = {{"period", .type = KP_TYPE_INT64}, 0},
    [KP_ROWS_IP] = {{"ip", .type = KP_TYPE_ADDRESS, .address = KP_ADDRESS_CODE}, 0},
    [KP_ROWS_STACK] = {{"stack", .type = KP_TYPE_STACK},
                       PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER},
    [KP_ROWS_ADDR] = {{"addr", .type = KP_TYPE_ADDRESS, .address = KP_ADDRESS_DATA},
                      PERF_SAMPLE_ADDR},
    [KP_ROWS_PHYS_ADDR] = {{"phys_addr", .type = KP_TYPE_ADDRESS}, PERF_SAMPLE_PHYS_ADDR},
    [KP_ROWS_LATENCY] = {{"latency", .type = KP_TYPE_INT64, .unit = "cycles"},
                         PERF_SAMPLE_WEIGHT_TYPE},
    [KP_ROWS_INSTRUCTION_LATENCY] = {{"instruction_latency", .type = KP_TYPE_INT64,
                                      .unit = "cycles"},
                                     PERF_SAMPLE_WEIGHT_STRUCT},
    [KP_ROWS_RETIRE_LATENCY] = {{"retire_latency", .type = KP_TYPE_INT64, .unit = "cycles"},
                                PERF_SAMPLE_WEIGHT_STRUCT},
    [KP_ROWS_BRANCHES] = {{"branches", .type = KP_TYPE_STACK}, PERF_SAMPLE_BRANCH_STACK},
    [KP_ROWS_BRANCH_FLAGS] = {{"branch_flags", .type = KP_TYPE_TEXT}, PERF_SAMPLE_BRANCH_STACK},
    [KP_ROWS_TRANSACTION] = {{"transaction", .type = KP_TYPE_UINT64}, PERF_SAMPLE_TRANSACTION},
    [KP_ROWS_OP] = {{"op", .type = KP_TYPE_TEXT}, PERF_SAMPLE_DATA_SRC},
    [KP_ROWS_SOURCE] = {{"source", .type = KP_TYPE_TEXT}, PERF_SAMPLE_DATA_SRC},
    [KP_ROWS_SOURCE_RAW] = {{"source_raw", .type = KP_TYPE_INT64}, PERF_SAMPLE_DATA_SRC},
    [KP_ROWS_HITM] = {{"hitm", .type = KP_TYPE_BOOL}, PERF_SAMPLE_DATA_SRC},
    [KP_ROWS_L1D_MISS] = {{"l1d_miss", .type = KP_TYPE_BOOL}, PERF_SAMPLE_DATA_SRC},
    [KP_ROWS_LLC_MISS] = {{"llc_miss", .type = KP_TYPE_BOOL}, PERF_SAMPLE_DATA_SRC},
    [KP_ROWS_TLB_MISS] = {{"tlb_miss", .type = KP_TYPE_BOOL}, PERF_SAMPLE_DATA_SRC},
    [KP_ROWS_CGROUP] = {{"cgroup", .type = KP_TYPE_TEXT}, PERF_SAMPLE_CGROUP},
    [KP_ROWS_DATA_PAGE_SIZE] = {{"data_page_size", .type = KP_TYPE_INT64, .unit = "bytes"},
                                PERF_SAMPLE_DATA_PAGE_SIZE},
    [KP_ROWS_CODE_PAGE_SIZE] = {{"code_page_size", .type = KP_TYPE_INT64, .unit = "bytes"},
                                PERF_SAMPLE_CODE_PAGE_SIZE},
};

static bool is_of_thread(size_t column)
{
    return column == KP_ROWS_CPU || column == KP_ROWS_PID || column == KP_ROWS_TID ||
           column == KP_ROWS_COMM;
}

static bool is_left_out(const struct kp_sample_schema *schema, size_t column)
{
    if (is_of_thread(column))
        return schema->leaves_out_threads;
    return column == KP_ROWS_GOROUTINE || (column == KP_ROWS_STACK && schema->leaves_out_stacks);
}

void kp_sample_schema_widen(struct kp_sample_schema *schema, uint64_t sample_type)
{
    schema->sample_type |= sample_type;
    for (size_t i = 0; i < KP_ROWS_STANDARD_COUNT; i++) {
        if (!is_left_out(schema, i) && !kp_builder_has(schema->builder, i) &&
            (!STANDARD[i].needs || (schema->sample_type & STANDARD[i].needs)))
            kp_builder_define(schema->builder, i, &STANDARD[i].spec);
    }
}

void kp_sample_schema_add_goroutine(struct kp_sample_schema *schema)
{
    kp_builder_define(schema->builder, KP_ROWS_GOROUTINE, &STANDARD[KP_ROWS_GOROUTINE].spec);
}

static bool is_standard(const struct kp_sample_schema *schema, const char *name)
{
    if (kp_is_derived_from_code(name))
        return true;
    if (strcmp(name, STANDARD[KP_ROWS_STACK].spec.name) == 0)
        return schema->sample_type & STANDARD[KP_ROWS_STACK].needs;
    // Those that are left out keep their names too.
    for (size_t i = 0; i < KP_ROWS_STANDARD_COUNT; i++) {
        if (is_of_thread(i) && strcmp(name, STANDARD[i].spec.name) == 0)
            return true;
    }
    size_t index = kp_builder_find(schema->builder, name);
    return index < KP_ROWS_STANDARD_COUNT && kp_builder_has(schema->builder, index);
}

static bool may_share(const struct kp_builder *builder, const kp_extra_columns *extras,
                      size_t column, enum kp_type type)
{
    KP_VEC_EACH (extra, extras) {
        if (extra->column == column)
            return false;
    }
    enum kp_type known = builder->columns.items[column].spec.type;
    return known == type || (known == KP_TYPE_INT64 && type == KP_TYPE_UINT64);
}

void kp_sample_schema_add_extra(struct kp_sample_schema *schema, kp_extra_columns *extras,
                                const char *given, const char *unit, enum kp_type type,
                                double scale)
{
    struct kp_builder *builder = schema->builder;
    const char *prefix = is_standard(schema, given) ? "event_" : "";
    KP_AUTO_FREE char *name = kp_format("%s%s", prefix, given);
    size_t index, count = builder->columns.count, fresh = KP_MAX(count, KP_ROWS_STANDARD_COUNT);
    for (int number = 2; (index = kp_builder_find(builder, name)) < count &&
                         !may_share(builder, extras, index, type);
         number = KP_MAX(number + 1, number < MAX_LIKE_NAMES ? 0 : (int)fresh)) {
        free(name);
        name = kp_format("%s%s_%d", prefix, given, number);
    }
    if (index == count)
        kp_builder_define(builder, index = fresh,
                          &(struct kp_column_spec){.name = name, .type = type, .unit = unit});
    KP_VEC_PUSH(extras, (struct kp_extra_column){index, scale});
}
