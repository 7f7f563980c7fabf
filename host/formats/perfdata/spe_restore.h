// Turns the rows of a table back into SPE records.
#pragma once

#include "sources/spe/columns.h"
#include "table/table.h"

struct kp_spe_table {
    // Borrowed. NULL for those that it lacks, or that hold another kind of value.
    const struct kp_column *columns[KP_SPE_COLUMN_COUNT];
    bool has_extras;
};

struct kp_spe_table kp_spe_table_of(const struct kp_table *table);

// False if the row has no value there. A string gives its id.
bool kp_spe_table_cell(const struct kp_spe_table *table, enum kp_spe_column column, size_t row,
                       uint64_t *value);

// Its ticks are the row's nanoseconds, if it has those. It has no context.
void kp_spe_table_record(const struct kp_spe_table *table, size_t row,
                         struct kp_spe_record *record);
