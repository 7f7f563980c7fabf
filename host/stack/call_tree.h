// A table's stacks merged by name: what folded stacks, flame graphs and inclusive totals show.
// The merged tree can have millions of calls, so it is walked and never stored.
#pragma once

#include "stack/store.h"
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

struct kp_call_tree_options {
    bool by_func; // what tells calls apart: either or both
    bool by_module;
    bool by_language;                // as by_module, for the frames of runtimes alone
    bool with_inlined;               // whether an inlined function is a call too, which reads DWARF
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

// What tells calls apart: ids in the tree's `names`, each 0 unless the tree is by that.
struct kp_call_label {
    uint32_t func;
    uint32_t module;
};

// One of the functions at a frame. Those of a frame follow one another, outermost first.
struct kp_call_step {
    uint32_t label;
    bool kernel;
    bool is_last;
};

// Its arrays are by node. The first nodes are the stacks of the store; after them comes one for
// each address of the rows without a stack. Frames are numbered likewise.
struct kp_call_tree {
    struct kp_strings *names;
    KP_VEC(struct kp_call_label) labels; // in order of function and module
    struct kp_call_total total;

    // For call_walk.c.
    const struct kp_stacks *stacks; // borrowed from the table; NULL if it has none
    uint32_t stack_count;
    uint32_t frame_count;
    struct kp_call_node {
        uint32_t first_child; // only those that rows lie in are linked
        uint32_t sibling;
        uint32_t end; // its index in `ends`; 0 if no row ends here
    } * nodes;
    KP_VEC(struct kp_call_total) ends;
    uint32_t *row_ends; // by row
    size_t rows;
    uint32_t *first_steps; // by frame
    KP_VEC(struct kp_call_step) steps;
};

// From the stacks, and for a row without one, from its code address. Reads no DWARF unless asked.
// The tree must not outlive the table.
bool kp_call_tree_build(struct kp_call_tree *tree, const struct kp_table *table,
                        struct kp_call_tree_options options, struct kp_error *err);
void kp_call_tree_free(struct kp_call_tree *tree);

#define KP_AUTO_CALL_TREE KP_CLEANUP(kp_call_tree_free)

static inline uint32_t kp_call_tree_frame(const struct kp_call_tree *tree, uint32_t node)
{
    return node < tree->stack_count ? kp_stacks_link(tree->stacks, node).frame
                                    : tree->frame_count + (node - tree->stack_count);
}
