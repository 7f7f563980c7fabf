// A table's stacks merged by name: what folded stacks, flame graphs and inclusive totals show.
#pragma once

#include "stack/call_merge.h"
#include "table/table.h"

#include <math.h>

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

struct kp_call_tree_options {
    bool by_func; // what tells calls apart: either or both
    bool by_module;
    bool by_language;                // as by_module, for the frames of runtimes alone
    bool with_inlined;               // whether an inlined function is a call too, which reads DWARF
    const struct kp_column *counts;  // NULL counts each row as 1
    const struct kp_column *weights; // NULL weighs by the counts
    // Unless it is NULL, this runs while a worker merges the stacks. It must add none to their
    // store.
    void (*meanwhile)(void *context);
    void *context;
};

// What each row of a table adds to its calls.
struct kp_call_scales {
    struct kp_column *counts;
    struct kp_column *weights;
};

struct kp_call_scales kp_call_scales_of(const struct kp_table *table,
                                        struct kp_call_tree_options options);
void kp_call_scales_free(struct kp_call_scales *scales);

#define KP_AUTO_CALL_SCALES KP_CLEANUP(kp_call_scales_free)

static inline struct kp_call_total kp_call_scales_weigh(const struct kp_call_scales *scales,
                                                        size_t row)
{
    double count = scales->counts ? kp_column_number(scales->counts, row) : 1;
    double weight = scales->weights ? kp_column_number(scales->weights, row) : count;
    return (struct kp_call_total){isnan(count) ? 0 : count, isnan(weight) ? 0 : weight};
}

// What tells calls apart: ids in the tree's `names`, each 0 unless the tree is by that.
struct kp_call_label {
    uint32_t func;
    uint32_t module;
};

struct kp_call_tree {
    struct kp_strings *names;
    KP_VEC(struct kp_call_label) labels; // in order of function and module
    struct kp_call *calls;               // as kp_calls_merge orders them
    size_t call_count;
    uint32_t *row_calls; // the one that each row ends in
    size_t rows;
    struct kp_call_scales scales;
    struct kp_call_total total;
};

// From the stacks, and for a row without one, from its code address. Reads no DWARF unless asked.
bool kp_call_tree_build(struct kp_call_tree *tree, const struct kp_table *table,
                        struct kp_call_tree_options options, struct kp_error *err);
void kp_call_tree_free(struct kp_call_tree *tree);

#define KP_AUTO_CALL_TREE KP_CLEANUP(kp_call_tree_free)
