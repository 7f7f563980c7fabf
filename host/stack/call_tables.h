// A call tree as Tables. The caller owns each.
#pragma once

#include "stack/call_tree.h"

// `func module depth kernel count weight self` for each call, in the tree's order. Unless
// `least_share` is 0, calls with less of the weight are left out, which sets `*is_pruned`.
struct kp_table *kp_call_tree_table(const struct kp_call_tree *tree, double least_share,
                                    bool *is_pruned);

// `func module depth kernel` for each call. `*calls` gets a new column with the number from 0 of
// each row's call.
struct kp_table *kp_call_tree_shape(const struct kp_call_tree *tree, struct kp_column **calls);

// `func module count weight self` for each label, over the rows that have it anywhere in their
// stack, however often.
struct kp_table *kp_call_tree_inclusive(const struct kp_call_tree *tree);
