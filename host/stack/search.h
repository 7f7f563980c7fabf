// Questions about the functions on stacks, each answered once for each distinct stack.
// An inlined function is a frame like any other, so all but kp_column_merge_alike read DWARF.
#pragma once

#include "stack/call_tree.h"
#include "table/filter.h"

// Keeps the rows whose stack has a function that `condition` accepts, or if it is negated, the
// others. It is asked once for each distinct name.
void kp_selection_narrow_by_stack(struct kp_selection *selection, const struct kp_column *stacks,
                                  const struct kp_condition *condition);

enum kp_neighbors {
    KP_CALLERS,
    KP_CALLEES,
};

// `func count weight` for each direct caller or callee of `func`, over the rows whose stack has
// that call, however often. Of `options` it takes `counts` and `weights`. `*weight` gets that of
// all rows.
struct kp_table *kp_table_neighbors(const struct kp_table *table, const char *func,
                                    enum kp_neighbors which, struct kp_call_tree_options options,
                                    double *weight, struct kp_error *err);

// A new column in which each stack is replaced by the first one with the same symbols, which prints
// alike: they differ only in where in its function each frame is.
struct kp_column *kp_column_merge_alike(const struct kp_column *stacks);

struct kp_frame_texts {
    const char *func;
    const char *module;
    const char *file; // or NULL
    bool kernel;
};

// Gives a string that lasts until the next call, or NULL.
typedef const char *kp_frame_judge(const struct kp_frame_texts *frame, void *context);

// A new column with, for each stack, what `judge` first gives for its frames from the innermost
// out, inlined ones included; or else the innermost one's function. It is asked once about each.
struct kp_column *kp_column_innermost(const struct kp_column *stacks, kp_frame_judge *judge,
                                      void *context);
