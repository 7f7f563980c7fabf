// A table's stacks merged by name: what folded stacks, flame graphs and inclusive totals show.
#pragma once

#include "table/table.h"

// What some rows add up to.
struct kp_call_total {
    double count;
    double weight;
};

static inline void kp_call_total_add(struct kp_call_total *to, struct kp_call_total more)
{
    to->count += more.count;
    to->weight += more.weight;
}

struct kp_call {
    uint32_t func;   // an id in the tree's `names`; 0 unless the tree is by function
    uint32_t module; // likewise
    uint32_t parent;
    uint32_t depth;
    bool kernel;
    struct kp_call_total self;
    struct kp_call_total total;
};

// Call 0 is a nameless root of depth 0. A parent comes before its children.
struct kp_call_tree {
    KP_VEC(struct kp_call) calls;
    struct kp_strings *names;
    KP_VEC(uint32_t) rows; // the call of each row, if asked for
};

struct kp_call_tree_options {
    bool by_func; // what tells calls apart: either or both
    bool by_module;
    bool with_inlined; // whether an inlined function is a call too, which reads DWARF
    bool notes_rows;
    const struct kp_column *counts;  // NULL counts each row as 1
    const struct kp_column *weights; // NULL weighs by the counts
};

// What each row of a table adds to its calls.
struct kp_call_scales {
    struct kp_column *counts;
    struct kp_column *weights;
};

struct kp_call_scales kp_call_scales_of(const struct kp_table *table,
                                        struct kp_call_tree_options options);
struct kp_call_total kp_call_scales_weigh(const struct kp_call_scales *scales, size_t row);
void kp_call_scales_free(struct kp_call_scales *scales);

#define KP_AUTO_CALL_SCALES KP_CLEANUP(kp_call_scales_free)

// From the stacks, and for a row without one, from its code address. Reads no DWARF unless asked.
bool kp_call_tree_build(struct kp_call_tree *tree, const struct kp_table *table,
                        struct kp_call_tree_options options, struct kp_error *err);
void kp_call_tree_free(struct kp_call_tree *tree);

#define KP_AUTO_CALL_TREE KP_CLEANUP(kp_call_tree_free)

// The calls with each one before its children, and those in order of name. The caller frees it.
uint32_t *kp_call_tree_walk(const struct kp_call_tree *tree);

// `func module depth kernel count weight self` for each call, in the order of that walk.
struct kp_table *kp_call_tree_table(const struct kp_call_tree *tree);

// For each row that the tree noted, the number from 0 of its call in the order of that walk.
struct kp_column *kp_call_tree_rows(const struct kp_call_tree *tree);

// The columns of kp_call_tree_table for each name, over the rows that have it anywhere in their
// stack, however often.
struct kp_table *kp_call_tree_inclusive(const struct kp_call_tree *tree);
