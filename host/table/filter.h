// Narrowing a list of rows by the values of columns.
#pragma once

#include "base/vec.h"
#include "table/column.h"

// Rows in ascending order.
struct kp_selection {
    uint32_t *rows; // NULL stands for all, until something narrows them
    size_t count;
};

// Sets `rows`, if it is NULL.
void kp_selection_list(struct kp_selection *selection);
void kp_selection_free(struct kp_selection *selection);

// Inclusive bounds, as table/order.h gives them.
struct kp_range {
    uint64_t low;
    uint64_t high;
};

struct kp_condition {
    // For strings and stacks, asked once for each distinct string.
    bool (*accepts)(struct kp_string text, void *context);
    void *context;
    // For strings, in place of that: the ones that pass.
    KP_VEC(struct kp_string) texts;
    // For other types. They may coincide, but not overlap otherwise.
    KP_VEC(struct kp_range) ranges;
    // Whether the bounds are doubles, and so the values are compared as Lua sees them.
    bool as_doubles;
    // Keeps the rows that fail instead. Missing values and NaN always fail.
    bool negated;
};

// `column` may be packed.
void kp_selection_narrow(struct kp_selection *selection, struct kp_column *column,
                         const struct kp_condition *condition);
