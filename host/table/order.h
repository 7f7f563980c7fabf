// Values as unsigned numbers that compare as the values do: what sorting, grouping and filtering
// work on.
#pragma once

#include "table/column.h"

#include <string.h>

static inline uint64_t kp_order_of_int64(int64_t value)
{
    return (uint64_t)value ^ (UINT64_C(1) << 63);
}

// Both zeros are one value, and so are all NaNs.
static inline uint64_t kp_order_of_double(double value)
{
    if (value != value)
        return UINT64_MAX;
    value += 0.0;
    uint64_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

// Strings and stacks give their ids, which tell only whether two are equal.
static inline uint64_t kp_order_of(const struct kp_column *column, size_t row)
{
    switch (column->type) {
    case KP_TYPE_BOOL:
        return column->bools[row];
    case KP_TYPE_INT32:
        return kp_order_of_int64(column->int32s[row]);
    case KP_TYPE_INT64:
        return kp_order_of_int64(column->int64s[row]);
    case KP_TYPE_DOUBLE:
        return kp_order_of_double(column->doubles[row]);
    case KP_TYPE_TEXT:
    case KP_TYPE_STACK:
        return column->ids[row];
    default:
        return column->uint64s[row];
    }
}

// Whether a row has no value to compare or add up: it is missing or NaN.
static inline bool kp_column_is_void(const struct kp_column *column, size_t row)
{
    return kp_column_is_missing(column, row) ||
           (column->type == KP_TYPE_DOUBLE && __builtin_isnan(column->doubles[row]));
}

// Reorders `rows`, a list of all rows of `column`, stably by their values. Void ones come last.
void kp_order_rows(const struct kp_column *column, bool descending, uint32_t *rows);

// The list 0, 1, ... of `count` rows. The caller frees it.
uint32_t *kp_rows_in_order(size_t count);
