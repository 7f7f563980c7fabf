// What the reductions that add numbers up have in common.
#pragma once

#include "base/prefetch.h"
#include "table/group.h"

#include <math.h>

// For a group without a value.
static inline void kp_push_nothing(struct kp_column *result, const struct kp_column *source)
{
    if (source->type == KP_TYPE_DOUBLE)
        kp_column_push_double(result, NAN);
    else
        kp_column_push_missing(result);
}

// For any type of number but double, and for booleans.
static inline __int128 kp_integer_at(const struct kp_column *column, size_t row)
{
    if (column->type == KP_TYPE_INT64)
        return column->int64s[row];
    if (column->type == KP_TYPE_UINT64)
        return column->uint64s[row];
    return column->type == KP_TYPE_INT32 ? column->int32s[row] : column->bools[row];
}

// Between two blocks the groups are numbered, which is time enough to fetch the next one's values.
KP_INLINED void kp_expect_next_block(const struct kp_column *column, size_t row)
{
    size_t size = column->type == KP_TYPE_BOOL ? 1 : column->type == KP_TYPE_INT32 ? 4 : 8;
    kp_prefetch(column->values, (row + KP_BLOCK_ROWS) * size);
}

typedef void kp_adder(struct kp_column column, const struct kp_column *counts, struct kp_part rows,
                      const uint32_t *groups, void *states);

// Inlines `add` for each of the usual cases, whose loops then neither branch nor multiply.
KP_INLINED void kp_add_by_case(kp_adder *add, const struct kp_reduction *reduction,
                               struct kp_part rows, const uint32_t *groups, void *states)
{
    const struct kp_column *column = reduction->column;
    bool is_plain = !reduction->counts && !column->missing;
    if (is_plain && column->type == KP_TYPE_DOUBLE)
        add((struct kp_column){.type = KP_TYPE_DOUBLE, .values = column->values}, NULL, rows,
            groups, states);
    else if (is_plain && column->type == KP_TYPE_INT64)
        add((struct kp_column){.type = KP_TYPE_INT64, .values = column->values}, NULL, rows, groups,
            states);
    else if (is_plain && column->type == KP_TYPE_INT32)
        add((struct kp_column){.type = KP_TYPE_INT32, .values = column->values}, NULL, rows, groups,
            states);
    else
        add(*column, reduction->counts, rows, groups, states);
}
