// Reading and adding values that may be missing.
#pragma once

#include "table/column.h"

// As kp_column_number, but `otherwise` in place of NaN, and for a NULL column.
static inline double kp_column_number_or(const struct kp_column *column, size_t row,
                                         double otherwise)
{
    double value = column ? kp_column_number(column, row) : otherwise;
    return __builtin_isnan(value) ? otherwise : value;
}

// NULL adds a missing value.
static inline void kp_column_push_optional_text(struct kp_column *column, const char *text)
{
    if (text)
        kp_column_push_id(column, kp_strings_intern_text(column->strings, text));
    else
        kp_column_push_missing(column);
}

// For an id or a 32-bit number, such as a line. 0 adds a missing value.
static inline void kp_column_push_optional_id(struct kp_column *column, uint32_t id)
{
    if (id)
        kp_column_push_id(column, id);
    else
        kp_column_push_missing(column);
}
