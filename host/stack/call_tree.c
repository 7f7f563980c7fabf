#include "stack/call_tree.h"

#include "base/map.h"
#include "base/workers.h"
#include "stack/symbolizer.h"
#include "table/encoder.h"

struct builder {
    struct kp_call_tree *tree;
    struct kp_call_tree_options options;
    struct kp_stacks *stacks;    // of the stack column, if there is one
    struct kp_encoder addresses; // of the rows without a stack: an ip and a location each
    struct kp_map labels_by_name;
    // By a symbolizer's ids: of the addresses' store, then the stacks'.
    struct kp_map labels_by_source[2];
    struct kp_call_paths paths;
    struct kp_task merging;
};

struct kp_call_scales kp_call_scales_of(const struct kp_table *table,
                                        struct kp_call_tree_options options)
{
    return (struct kp_call_scales){kp_table_totals(table, options.counts),
                                   kp_table_totals(table, options.weights)};
}

void kp_call_scales_free(struct kp_call_scales *scales)
{
    kp_column_release(scales->counts);
    kp_column_release(scales->weights);
}

// Until the paths are merged, `row_calls` has the number of each row's.
static void add_rows(struct builder *builder, const struct kp_table *table)
{
    struct kp_call_tree *tree = builder->tree;
    const struct kp_column *stack = kp_table_stack_column(table),
                           *code = kp_table_code_column(table);
    uint32_t *paths = tree->row_calls = kp_realloc_dense(NULL, table->rows, sizeof(*paths));
    for (size_t row = 0; row < table->rows; row++) {
        kp_call_total_add(&tree->total, kp_call_scales_weigh(&tree->scales, row));
        paths[row] = stack ? stack->ids[row] : 0;
        if (paths[row])
            continue;
        struct kp_stack_node leaf = kp_column_leaf(code, row);
        paths[row] = builder->paths.stack_count +
                     kp_encoder_code(&builder->addresses, (uint64_t[]){leaf.ip, leaf.location});
    }
}

static void start_paths(struct builder *builder, const struct kp_table *table)
{
    struct kp_call_paths *paths = &builder->paths;
    const struct kp_column *stack = kp_table_stack_column(table);
    *paths = (struct kp_call_paths){.stack_count = 1, .frame_count = 1};
    if (stack) {
        builder->stacks = kp_stacks_of(stack->dictionary);
        paths->links = kp_stacks_links(builder->stacks);
        paths->stack_count = kp_stacks_count(builder->stacks);
        paths->frame_count = kp_stacks_frame_count(builder->stacks);
        paths->reach = kp_reach_of(builder->stacks, stack->ids, table->rows);
    }
    add_rows(builder, table);
    paths->address_count = kp_encoder_count(&builder->addresses);
    paths->steps.count = paths->steps.capacity = paths->frame_count + paths->address_count;
    paths->steps.items = kp_alloc(paths->steps.count, sizeof(*paths->steps.items));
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

static void set_steps(struct builder *builder, size_t step, struct kp_stacks *stacks,
                      uint32_t number)
{
    struct kp_call_paths *paths = &builder->paths;
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    struct kp_frame_names names = kp_symbolizer_names_at(symbolizer, number);
    bool kernel = names.kind == KP_CODE_KERNEL;
    size_t count = 1;
    const struct kp_named_frame *inlined =
        builder->options.with_inlined ? kp_symbolizer_frames_at(symbolizer, number, &count) : NULL;
    for (size_t i = count; i-- > 0;) {
        names.func = i + 1 < count ? inlined[i].func : names.func;
        size_t next = i > 0 ? paths->steps.count : 0;
        if (next)
            KP_VEC_PUSH(&paths->steps, (struct kp_call_step){0});
        paths->steps.items[step] =
            (struct kp_call_step){label_of(builder, stacks, names), (uint32_t)next, kernel};
        step = next;
    }
}

static void name_frames(struct builder *builder)
{
    const struct kp_call_paths *paths = &builder->paths;
    KP_AUTO_FREE uint32_t *numbers =
        kp_reach_locate(&paths->reach, builder->stacks, builder->options.with_inlined);
    for (uint32_t frame = 0; frame < paths->frame_count; frame++) {
        if (paths->reach.has_frame[frame])
            set_steps(builder, frame, builder->stacks, numbers[frame]);
    }
}

static void name_addresses(struct builder *builder, struct kp_stacks *stacks)
{
    size_t count = kp_encoder_count(&builder->addresses);
    KP_AUTO_FREE struct kp_stack_node *nodes = kp_realloc(NULL, count, sizeof(*nodes));
    for (size_t i = 0; i < count; i++) {
        uint64_t key[2];
        kp_encoder_key(&builder->addresses, i, key);
        nodes[i] = (struct kp_stack_node){.ip = key[0], .location = (uint32_t)key[1]};
    }
    KP_AUTO_FREE uint32_t *numbers = kp_symbolizer_locate(kp_stacks_symbolizer(stacks), nodes,
                                                          count, builder->options.with_inlined);
    for (size_t i = 0; i < count; i++)
        set_steps(builder, builder->paths.frame_count + i, stacks, numbers[i]);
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

// Renumbers the labels, so that merging need compare no names.
static void sort_labels(struct kp_call_tree *tree, struct kp_call_paths *paths)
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
    KP_VEC_EACH (step, &paths->steps)
        step->label = ranks[step->label];
}

static void merge(struct kp_task *task)
{
    struct builder *builder = KP_CONTAINER(task, struct builder, merging);
    struct kp_call_tree *tree = builder->tree;
    tree->calls = kp_calls_merge(&builder->paths, tree->labels.count, &tree->call_count,
                                 tree->row_calls, tree->rows);
}

bool kp_call_tree_build(struct kp_call_tree *tree, const struct kp_table *table,
                        struct kp_call_tree_options options, struct kp_error *err)
{
    *tree = (struct kp_call_tree){.names = kp_strings_new(), .rows = table->rows};
    const struct kp_column *code = kp_table_code_column(table);
    if (!code && table->rows) {
        kp_fail(err, KP_ERROR_USAGE, "this table has no sampled \"stack\" or \"ip\" column");
        return kp_error_advise(err, "use a source's rows, or keep \"stack\" when grouping them");
    }
    struct builder builder = {
        .tree = tree, .options = options, .addresses.key_words = 2, .merging.run = merge};
    tree->scales = kp_call_scales_of(table, options);
    start_paths(&builder, table);
    if (builder.stacks)
        name_frames(&builder);
    if (code)
        name_addresses(&builder, kp_stacks_of(code->dictionary));
    sort_labels(tree, &builder.paths);
    kp_task_start(&builder.merging);
    kp_encoder_free(&builder.addresses);
    kp_map_free(&builder.labels_by_name);
    kp_map_free(&builder.labels_by_source[0]);
    kp_map_free(&builder.labels_by_source[1]);
    if (code && options.by_func)
        kp_column_warn_unnamed(code);
    if (options.meanwhile)
        options.meanwhile(options.context);
    kp_task_wait(&builder.merging);
    kp_reach_free(&builder.paths.reach);
    KP_VEC_FREE(&builder.paths.steps);
    return true;
}

void kp_call_tree_free(struct kp_call_tree *tree)
{
    kp_strings_release(tree->names);
    KP_VEC_FREE(&tree->labels);
    free(tree->calls);
    free(tree->row_calls);
    kp_call_scales_free(&tree->scales);
}
