// Values as unsigned numbers that compare as the values do: what sorting, grouping and filtering
// work on.
#pragma once

#include "base/vec.h"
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
    return bits ^ (-(bits >> 63) | UINT64_C(1) << 63);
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

// Sets `orders` to those of `count` rows: the ones listed from `rows[first]` on, or without a list,
// the ones from `first` on.
void kp_orders_load(const struct kp_column *column, const uint32_t *rows, size_t first,
                    size_t count, uint64_t *restrict orders);

// The reverse of kp_order_of, for a column of numbers.
void kp_column_push_order(struct kp_column *column, uint64_t order);

// What maps orders to small numbers, and keeps their order: (order - low) >> shift is at most
// `most`.
struct kp_order_scale {
    uint64_t low;
    uint64_t most;
    unsigned shift;
};

// Of the first `rows` rows, which are at least one. It covers what void ones hold too.
struct kp_order_scale kp_order_scale_of(const struct kp_column *column, size_t rows);

// How many bits it takes to write `number`.
static inline unsigned kp_bit_width(uint64_t number)
{
    return number ? 64 - (unsigned)__builtin_clzll(number) : 0;
}

typedef KP_VEC(uint32_t) kp_row_list;

// The list 0, 1, ... of `count` rows. The caller frees it.
uint32_t *kp_rows_in_order(size_t count);
