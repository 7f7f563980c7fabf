// Goes through a call tree, with each call before its children, and those in order of name.
#pragma once

#include "stack/call_tree.h"

struct kp_call {
    uint32_t label; // an index in the tree's labels
    uint32_t depth; // from 1
    bool kernel;
    struct kp_call_total self;
    struct kp_call_total total; // only once it is left
};

struct kp_call_visitor {
    bool (*enter)(void *context, const struct kp_call *call); // false ends the walk
    void (*leave)(void *context, const struct kp_call *call); // may be NULL
    void *context;
};

void kp_call_tree_walk(const struct kp_call_tree *tree, struct kp_call_visitor visitor);

// `func module depth kernel count weight self` for a nameless root of depth 0, and then for each
// call in that order. Unless `least_share` is 0, calls with less of the weight are left out, which
// sets `*is_pruned`.
struct kp_table *kp_call_tree_table(const struct kp_call_tree *tree, double least_share,
                                    bool *is_pruned);

// `func module depth kernel` for the root and all calls. `*calls` gets a new column with the number
// from 0 of each row's call.
struct kp_table *kp_call_tree_shape(const struct kp_call_tree *tree, struct kp_column **calls);

// `func module count weight self` for each label, over the rows that have it anywhere in their
// stack, however often.
struct kp_table *kp_call_tree_inclusive(const struct kp_call_tree *tree);
