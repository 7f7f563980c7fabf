// Which columns of a Table go where in a perf.data's samples.
#pragma once

#include "base/map.h"
#include "formats/perfdata/output.h"

// In the order of a sample's fields.
enum kp_sample_column {
    KP_COLUMN_IP,
    KP_COLUMN_PID,
    KP_COLUMN_TID,
    KP_COLUMN_TIME,
    KP_COLUMN_ADDR,
    KP_COLUMN_CPU,
    KP_COLUMN_PERIOD,
    KP_COLUMN_STACK,
    KP_COLUMN_BRANCHES,
    KP_COLUMN_BRANCH_FLAGS,
    KP_COLUMN_LATENCY,
    KP_COLUMN_INSTRUCTION_LATENCY,
    KP_COLUMN_RETIRE_LATENCY,
    KP_COLUMN_DATA_SOURCE,
    KP_COLUMN_TRANSACTION,
    KP_COLUMN_PHYS_ADDR,
    KP_COLUMN_CGROUP,
    KP_COLUMN_DATA_PAGE_SIZE,
    KP_COLUMN_CODE_PAGE_SIZE,
    KP_COLUMN_COMM,
    KP_COLUMN_EVENT,
    KP_COLUMN_COUNT,
};

struct kp_planned_event {
    uint64_t id;
    uint64_t tracepoint; // its id, or 0
    kp_field_list fields;
    struct kp_written_group *group;     // NULL unless it has `own_counts` or `members`
    const struct kp_column *own_counts; // what it counted itself, which its periods only aim at
    kp_field_list members;
    size_t first_row;
    size_t rows;
    size_t *present; // how many of those have a value, for each column of the table
};

struct kp_sample_plan {
    const struct kp_column *columns[KP_COLUMN_COUNT]; // NULL for those that the table lacks
    struct kp_column *periods; // what each row weighs, with all that it stands for
    uint64_t sample_type;
    uint64_t branch_sample_type;
    struct kp_map events; // by the id of their name
};

// Adds the table's events to `output`. Free the plan after a failure too.
bool kp_sample_plan_make(struct kp_sample_plan *plan, struct kp_perfdata_output *output,
                         const struct kp_table *table, kp_field_list *dropped,
                         struct kp_error *err);
void kp_sample_plan_free(struct kp_sample_plan *plan);

// A row's value in one of the columns of numbers.
int64_t kp_sample_plan_number(const struct kp_sample_plan *plan, enum kp_sample_column which,
                              size_t row, int64_t absent);

static inline uint32_t kp_sample_plan_key(const struct kp_sample_plan *plan, size_t row)
{
    return plan->columns[KP_COLUMN_EVENT] ? plan->columns[KP_COLUMN_EVENT]->ids[row] : 0;
}
