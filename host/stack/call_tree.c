#include "stack/call_tree.h"

#include "base/map.h"
#include "stack/symbolizer.h"
#include "table/encoder.h"

#include <math.h>

struct builder {
    struct kp_call_tree *tree;
    struct kp_call_tree_options options;
    struct kp_stacks *stacks;    // of the stack column, if there is one
    struct kp_encoder addresses; // of the rows without a stack: an ip and a location each
    struct kp_map labels_by_name;
    // By a symbolizer's ids: of the addresses' store, then the stacks'.
    struct kp_map labels_by_source[2];
};

static double amount(const struct kp_column *column, size_t row, double absent)
{
    double value = column ? kp_column_number(column, row) : absent;
    return isnan(value) ? 0 : value;
}

struct kp_call_scales kp_call_scales_of(const struct kp_table *table,
                                        struct kp_call_tree_options options)
{
    return (struct kp_call_scales){kp_table_totals(table, options.counts),
                                   kp_table_totals(table, options.weights)};
}

struct kp_call_total kp_call_scales_weigh(const struct kp_call_scales *scales, size_t row)
{
    double count = amount(scales->counts, row, 1);
    return (struct kp_call_total){count, amount(scales->weights, row, count)};
}

void kp_call_scales_free(struct kp_call_scales *scales)
{
    kp_column_release(scales->counts);
    kp_column_release(scales->weights);
}

// Makes the nodes, and adds each row to the one that it ends in.
static void add_rows(struct builder *builder, const struct kp_table *table)
{
    struct kp_call_tree *tree = builder->tree;
    const struct kp_column *stack = kp_table_stack_column(table),
                           *code = kp_table_code_column(table);
    uint32_t *ends = tree->row_ends = kp_realloc_dense(NULL, table->rows, sizeof(*ends));
    for (size_t row = 0; row < table->rows; row++) {
        ends[row] = stack ? stack->ids[row] : 0;
        if (ends[row])
            continue;
        struct kp_stack_node leaf = kp_column_leaf(code, row);
        ends[row] = tree->stack_count +
                    kp_encoder_code(&builder->addresses, (uint64_t[]){leaf.ip, leaf.location});
    }
    tree->nodes = kp_alloc_dense(tree->stack_count + kp_encoder_count(&builder->addresses),
                                 sizeof(*tree->nodes));
    KP_AUTO_CALL_SCALES struct kp_call_scales scales = kp_call_scales_of(table, builder->options);
    KP_VEC_RESERVE(&tree->ends, table->rows + 1);
    KP_VEC_PUSH(&tree->ends, (struct kp_call_total){0});
    for (size_t row = 0; row < table->rows; row++) {
        struct kp_call_node *node = &tree->nodes[ends[row]];
        if (!node->end) {
            node->end = (uint32_t)tree->ends.count;
            KP_VEC_PUSH(&tree->ends, (struct kp_call_total){0});
        }
        ends[row] = node->end;
        struct kp_call_total own = kp_call_scales_weigh(&scales, row);
        kp_call_total_add(&tree->ends.items[node->end], own);
        kp_call_total_add(&tree->total, own);
    }
}

// Links each node that a row lies in to its caller, and marks its frame with a 1 in `first_steps`.
static void link_nodes(struct kp_call_tree *tree, size_t address_count)
{
    struct kp_call_node *nodes = tree->nodes;
    tree->first_steps = kp_alloc(tree->frame_count + address_count, sizeof(*tree->first_steps));
    for (uint32_t id = tree->stack_count + (uint32_t)address_count - 1; id > 0; id--) {
        if (!nodes[id].first_child && !nodes[id].end)
            continue;
        struct kp_stack_link link = id < tree->stack_count
                                        ? kp_stacks_link(tree->stacks, id)
                                        : (struct kp_stack_link){0, kp_call_tree_frame(tree, id)};
        nodes[id].sibling = nodes[link.caller].first_child;
        nodes[link.caller].first_child = id;
        tree->first_steps[link.frame] = 1;
    }
}

// After a concat, `ip` and `stack` may have a store each, so the tree has a pool of its own.
static uint32_t copy_name(struct kp_call_tree *tree, struct kp_symbolizer *symbolizer, uint32_t id)
{
    struct kp_string text = kp_strings_get(kp_symbolizer_strings(symbolizer), id);
    return kp_strings_intern(tree->names, text.bytes, text.size);
}

static uint32_t label_of(struct builder *builder, struct kp_stacks *stacks,
                         struct kp_frame_names names)
{
    struct kp_call_tree *tree = builder->tree;
    struct kp_map_entry *seen = kp_map_put(&builder->labels_by_source[stacks == builder->stacks],
                                           (uint64_t)names.module << 32 | names.func);
    if (seen->number)
        return (uint32_t)seen->number - 1;

    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    struct kp_call_label label = {0};
    if (builder->options.by_func)
        label.func = copy_name(tree, symbolizer, names.func);
    if (builder->options.by_module || (builder->options.by_language && names.kind > KP_CODE_KERNEL))
        label.module = copy_name(tree, symbolizer, names.module);
    struct kp_map_entry *same =
        kp_map_put(&builder->labels_by_name, (uint64_t)label.module << 32 | label.func);
    if (!same->number) {
        KP_VEC_PUSH(&tree->labels, label);
        same->number = tree->labels.count;
    }
    seen->number = same->number;
    return (uint32_t)seen->number - 1;
}

// Returns the index of the first.
static uint32_t add_steps(struct builder *builder, struct kp_stacks *stacks,
                          struct kp_stack_node frame)
{
    struct kp_call_tree *tree = builder->tree;
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    struct kp_frame_names names = kp_symbolizer_names(symbolizer, frame.location, frame.ip);
    bool kernel = kp_stacks_get_location(stacks, frame.location).flags & KP_LOCATION_KERNEL;
    size_t count = 1, first = tree->steps.count;
    const struct kp_named_frame *inlined =
        builder->options.with_inlined
            ? kp_symbolizer_frames(symbolizer, frame.location, frame.ip, &count)
            : NULL;
    for (size_t i = count; i-- > 0;) {
        names.func = i + 1 < count ? inlined[i].func : names.func;
        KP_VEC_PUSH(&tree->steps,
                    (struct kp_call_step){label_of(builder, stacks, names), kernel, i == 0});
    }
    return (uint32_t)first;
}

static void prepare_frames(const struct builder *builder)
{
    const struct kp_call_tree *tree = builder->tree;
    KP_VEC(struct kp_stack_node) frames = {0};
    for (uint32_t frame = 0; frame < tree->frame_count; frame++) {
        if (tree->first_steps[frame])
            KP_VEC_PUSH(&frames, kp_stacks_frame(builder->stacks, frame));
    }
    if (frames.count > 0)
        kp_symbolizer_prepare(kp_stacks_symbolizer(builder->stacks), frames.items, frames.count,
                              builder->options.with_inlined);
    KP_VEC_FREE(&frames);
}

static void name_frames(struct builder *builder, const struct kp_column *code)
{
    struct kp_call_tree *tree = builder->tree;
    prepare_frames(builder);
    for (uint32_t frame = 0; frame < tree->frame_count; frame++) {
        if (tree->first_steps[frame])
            tree->first_steps[frame] =
                add_steps(builder, builder->stacks, kp_stacks_frame(builder->stacks, frame));
    }
    for (size_t i = 0; i < kp_encoder_count(&builder->addresses); i++) {
        uint64_t key[2];
        kp_encoder_key(&builder->addresses, i, key);
        struct kp_stack_node frame = {.ip = key[0], .location = (uint32_t)key[1]};
        tree->first_steps[tree->frame_count + i] =
            add_steps(builder, kp_stacks_of(code->dictionary), frame);
    }
}

static int compare_labels(const void *left, const void *right, void *context)
{
    const struct kp_call_tree *tree = context;
    struct kp_call_label a = tree->labels.items[*(const uint32_t *)left];
    struct kp_call_label b = tree->labels.items[*(const uint32_t *)right];
    bool by_func = a.func != b.func;
    return kp_string_compare(kp_strings_get(tree->names, by_func ? a.func : a.module),
                             kp_strings_get(tree->names, by_func ? b.func : b.module));
}

// Renumbers the labels, so that a walk need compare no names.
static void sort_labels(struct kp_call_tree *tree)
{
    size_t count = tree->labels.count;
    KP_AUTO_FREE uint32_t *order = kp_alloc(count, sizeof(*order));
    KP_AUTO_FREE uint32_t *ranks = kp_alloc(count, sizeof(*ranks));
    KP_AUTO_FREE struct kp_call_label *unsorted =
        kp_memdup(tree->labels.items, count * sizeof(*unsorted));
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof(*order), compare_labels, tree);
    for (uint32_t rank = 0; rank < count; rank++) {
        ranks[order[rank]] = rank;
        tree->labels.items[rank] = unsorted[order[rank]];
    }
    KP_VEC_EACH (step, &tree->steps)
        step->label = ranks[step->label];
}

bool kp_call_tree_build(struct kp_call_tree *tree, const struct kp_table *table,
                        struct kp_call_tree_options options, struct kp_error *err)
{
    *tree = (struct kp_call_tree){.names = kp_strings_new(), .stack_count = 1, .rows = table->rows};
    const struct kp_column *code = kp_table_code_column(table);
    if (!code && table->rows) {
        kp_fail(err, KP_ERROR_USAGE, "this table has no sampled \"stack\" or \"ip\" column");
        return kp_error_advise(err, "use a source's rows, or keep \"stack\" when grouping them");
    }
    const struct kp_column *stack = kp_table_stack_column(table);
    struct builder builder = {.tree = tree, .options = options, .addresses.key_words = 2};
    if (stack) {
        tree->stacks = builder.stacks = kp_stacks_of(stack->dictionary);
        tree->stack_count = kp_stacks_count(builder.stacks);
        tree->frame_count = kp_stacks_frame_count(builder.stacks);
    }
    add_rows(&builder, table);
    link_nodes(tree, kp_encoder_count(&builder.addresses));
    name_frames(&builder, code);
    sort_labels(tree);
    kp_encoder_free(&builder.addresses);
    kp_map_free(&builder.labels_by_name);
    kp_map_free(&builder.labels_by_source[0]);
    kp_map_free(&builder.labels_by_source[1]);
    if (code && options.by_func)
        kp_column_warn_unnamed(code);
    return true;
}

void kp_call_tree_free(struct kp_call_tree *tree)
{
    kp_strings_release(tree->names);
    KP_VEC_FREE(&tree->labels);
    free(tree->nodes);
    KP_VEC_FREE(&tree->ends);
    free(tree->row_ends);
    free(tree->first_steps);
    KP_VEC_FREE(&tree->steps);
}
