// The columns of a table of samples: the standard ones that its events call for, and then the
// events' own. For rows.c only.
#pragma once

#include "table/builder.h"

// Each is its column's index in the builder.
enum kp_rows_column {
    KP_ROWS_TIME,
    KP_ROWS_CPU,
    KP_ROWS_PID,
    KP_ROWS_TID,
    KP_ROWS_GOROUTINE,
    KP_ROWS_COMM,
    KP_ROWS_EVENT,
    KP_ROWS_PERIOD,
    KP_ROWS_IP,
    KP_ROWS_STACK,
    KP_ROWS_ADDR,
    KP_ROWS_PHYS_ADDR,
    KP_ROWS_LATENCY,
    KP_ROWS_INSTRUCTION_LATENCY,
    KP_ROWS_RETIRE_LATENCY,
    KP_ROWS_BRANCHES,
    KP_ROWS_BRANCH_FLAGS,
    KP_ROWS_TRANSACTION,
    KP_ROWS_OP,
    KP_ROWS_SOURCE,
    KP_ROWS_SOURCE_RAW,
    KP_ROWS_HITM,
    KP_ROWS_L1D_MISS,
    KP_ROWS_LLC_MISS,
    KP_ROWS_TLB_MISS,
    KP_ROWS_CGROUP,
    KP_ROWS_DATA_PAGE_SIZE,
    KP_ROWS_CODE_PAGE_SIZE,
    KP_ROWS_STANDARD_COUNT,
};

// Set `builder` and zero the rest.
struct kp_sample_schema {
    struct kp_builder *builder; // borrowed
    uint64_t sample_type;       // of all the events together
    bool leaves_out_stacks;
    bool leaves_out_threads; // `cpu`, `pid`, `tid` and `comm`
};

// A counter or a tracepoint's field.
struct kp_extra_column {
    size_t column;
    double scale;
};

typedef KP_VEC(struct kp_extra_column) kp_extra_columns;

// Defines the standard columns that are missing, for the events so far and one of that sample_type.
void kp_sample_schema_widen(struct kp_sample_schema *schema, uint64_t sample_type);

// No sample_type calls for this column. Call it once.
void kp_sample_schema_add_goroutine(struct kp_sample_schema *schema);

// Appends a column to `extras`, which are one event's. Events share the column of a name. One that
// has another kind of value gets "name_2", and so on; a standard column's name gets "event_" first.
void kp_sample_schema_add_extra(struct kp_sample_schema *schema, kp_extra_columns *extras,
                                const char *given, const char *unit, enum kp_type type,
                                double scale);
