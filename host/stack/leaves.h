// The distinct innermost frames of a column of code addresses or stacks, so that each is symbolized
// once.
#pragma once

#include "stack/symbolizer.h"
#include "table/group.h"

struct kp_leaves {
    const struct kp_column *column;
    const struct kp_column *codes; // or NULL; the table's rows, as numbers of the column's
    struct kp_groups groups;
    struct kp_stack_node *nodes;  // by group
    uint32_t *numbers;            // likewise, the symbolizer's
    struct kp_frame_names *names; // likewise; zeroed where the column has no value
    struct kp_column *shortened;  // or NULL; `column`, if that was made for these
};

// `with_frames` is as in kp_symbolizer_locate.
struct kp_leaves kp_leaves_of(const struct kp_column *column, bool with_frames);
void kp_leaves_free(struct kp_leaves *leaves);

#define KP_AUTO_LEAVES KP_CLEANUP(kp_leaves_free)

static inline bool kp_leaf_is_missing(const struct kp_leaves *leaves, size_t group)
{
    return kp_column_is_missing(leaves->column, leaves->groups.first_rows.items[group]);
}

static inline struct kp_symbolizer *kp_symbolizer_of(const struct kp_column *column)
{
    return kp_stacks_symbolizer(kp_stacks_of(column->dictionary));
}
