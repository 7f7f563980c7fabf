#include "stack/call_tree.h"

#include "base/map.h"
#include "stack/symbolizer.h"

#include <math.h>

struct builder {
    struct kp_call_tree *tree;
    struct kp_call_tree_options options;
    struct kp_stacks *stacks;      // of the stack column, if there is one
    uint32_t *calls;               // by stack; 0 until it has been entered
    KP_VEC(struct kp_call) labels; // each pair of function and module
    struct kp_map labels_by_name;
    struct kp_map
        labels_by_source[2]; // by a symbolizer's ids: of the addresses' store, then the stacks'
    struct kp_map children;  // by parent and label, less each that directly follows its parent
    KP_VEC(uint32_t) path;
};

static uint64_t name_of(const struct kp_call *call)
{
    return (uint64_t)call->module << 32 | call->func;
}

// After a concat, `ip` and `stack` may have a store each, so the tree has a pool of its own.
static uint32_t copy_name(struct kp_call_tree *tree, struct kp_symbolizer *symbolizer, uint32_t id)
{
    struct kp_string text = kp_strings_get(kp_symbolizer_strings(symbolizer), id);
    return kp_strings_intern(tree->names, text.bytes, text.size);
}

// The number, from 1, of a frame's function and module in `builder->labels`.
static uint32_t label_of(struct builder *builder, struct kp_stacks *stacks,
                         struct kp_frame_names names)
{
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    struct kp_map_entry *seen = kp_map_put(&builder->labels_by_source[stacks == builder->stacks],
                                           (uint64_t)names.module << 32 | names.func);
    if (seen->number)
        return (uint32_t)seen->number;

    struct kp_call label = {
        .func = builder->options.by_func ? copy_name(builder->tree, symbolizer, names.func) : 0,
        .module =
            builder->options.by_module ? copy_name(builder->tree, symbolizer, names.module) : 0,
    };
    struct kp_map_entry *same = kp_map_put(&builder->labels_by_name, name_of(&label));
    if (!same->number) {
        KP_VEC_PUSH(&builder->labels, label);
        same->number = builder->labels.count;
    }
    seen->number = same->number;
    return (uint32_t)seen->number;
}

static uint32_t enter_function(struct builder *builder, uint32_t parent, struct kp_stacks *stacks,
                               struct kp_stack_node frame, struct kp_frame_names names)
{
    struct kp_call_tree *tree = builder->tree;
    uint32_t label = label_of(builder, stacks, names);
    struct kp_call call = builder->labels.items[label - 1];
    uint32_t fresh = (uint32_t)tree->calls.count, child = parent + 1;
    const struct kp_call *next = &tree->calls.items[child];
    if (child < fresh && (next->parent != parent || name_of(next) != name_of(&call))) {
        struct kp_map_entry *known = kp_map_put(&builder->children, (uint64_t)parent << 32 | label);
        known->number = known->number ? known->number : fresh;
        child = (uint32_t)known->number;
    }
    if (child == fresh) {
        call.parent = parent;
        call.depth = tree->calls.items[parent].depth + 1;
        call.kernel = kp_stacks_get_location(stacks, frame.location).flags & KP_LOCATION_KERNEL;
        KP_VEC_PUSH(&tree->calls, call);
    }
    return child;
}

static uint32_t enter(struct builder *builder, uint32_t parent, struct kp_stacks *stacks,
                      struct kp_stack_node frame)
{
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(stacks);
    struct kp_frame_names names = kp_symbolizer_names(symbolizer, frame.location, frame.ip);
    uint32_t call = enter_function(builder, parent, stacks, frame, names);
    if (!builder->options.with_inlined)
        return call;
    size_t count;
    const struct kp_named_frame *frames =
        kp_symbolizer_frames(symbolizer, frame.location, frame.ip, &count);
    while (--count) {
        names.func = frames[count - 1].func;
        call = enter_function(builder, call, stacks, frame, names);
    }
    return call;
}

static uint32_t enter_stack(struct builder *builder, uint32_t stack)
{
    struct kp_stacks *stacks = builder->stacks;
    for (; stack && !builder->calls[stack]; stack = kp_stacks_node(stacks, stack).caller)
        KP_VEC_PUSH(&builder->path, stack);
    uint32_t call = builder->calls[stack];
    while (builder->path.count) {
        stack = builder->path.items[--builder->path.count];
        call = builder->calls[stack] = enter(builder, call, stacks, kp_stacks_node(stacks, stack));
    }
    return call;
}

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

bool kp_call_tree_build(struct kp_call_tree *tree, const struct kp_table *table,
                        struct kp_call_tree_options options, struct kp_error *err)
{
    *tree = (struct kp_call_tree){.names = kp_strings_new()};
    KP_VEC_PUSH(&tree->calls, (struct kp_call){0});
    const struct kp_column *code = kp_table_code_column(table);
    if (!code && table->rows) {
        kp_fail(err, KP_ERROR_USAGE, "this table has no sampled \"stack\" or \"ip\" column");
        return kp_error_advise(err, "use a source's rows, or keep \"stack\" when grouping them");
    }
    const struct kp_column *stack = kp_table_stack_column(table);
    KP_AUTO_CALL_SCALES struct kp_call_scales scales = kp_call_scales_of(table, options);
    struct builder builder = {.tree = tree, .options = options};
    if (stack) {
        builder.stacks = kp_stacks_of(stack->dictionary);
        builder.calls = kp_alloc(kp_stacks_count(builder.stacks), sizeof(*builder.calls));
    }
    for (size_t row = 0; row < table->rows; row++) {
        uint32_t call =
            stack && stack->ids[row]
                ? enter_stack(&builder, stack->ids[row])
                : enter(&builder, 0, kp_stacks_of(code->dictionary), kp_column_leaf(code, row));
        if (options.notes_rows)
            KP_VEC_PUSH(&tree->rows, call);
        kp_call_total_add(&tree->calls.items[call].self, kp_call_scales_weigh(&scales, row));
    }
    kp_map_free(&builder.children);
    kp_map_free(&builder.labels_by_name);
    kp_map_free(&builder.labels_by_source[0]);
    kp_map_free(&builder.labels_by_source[1]);
    KP_VEC_FREE(&builder.labels);
    free(builder.calls);
    KP_VEC_FREE(&builder.path);

    for (size_t i = tree->calls.count; i-- > 0;) {
        struct kp_call *call = &tree->calls.items[i];
        kp_call_total_add(&call->total, call->self);
        if (i > 0)
            kp_call_total_add(&tree->calls.items[call->parent].total, call->total);
    }
    if (code && options.by_func)
        kp_column_warn_unnamed(code);
    return true;
}

void kp_call_tree_free(struct kp_call_tree *tree)
{
    KP_VEC_FREE(&tree->calls);
    KP_VEC_FREE(&tree->rows);
    kp_strings_release(tree->names);
}

static int compare_last_first(const void *left, const void *right, void *context)
{
    const struct kp_call_tree *tree = context;
    const struct kp_call *a = &tree->calls.items[*(const uint32_t *)left];
    const struct kp_call *b = &tree->calls.items[*(const uint32_t *)right];
    int order = kp_string_compare(kp_strings_get(tree->names, b->func),
                                  kp_strings_get(tree->names, a->func));
    return order ? order : KP_COMPARE(b, a);
}

uint32_t *kp_call_tree_walk(const struct kp_call_tree *tree)
{
    size_t count = tree->calls.count;
    KP_AUTO_FREE uint32_t *first_child = kp_alloc(count, sizeof(*first_child));
    KP_AUTO_FREE uint32_t *sibling = kp_alloc(count, sizeof(*sibling));
    for (uint32_t call = 1; call < count; call++) {
        sibling[call] = first_child[tree->calls.items[call].parent];
        first_child[tree->calls.items[call].parent] = call;
    }

    uint32_t *walk = kp_alloc(count, sizeof(*walk));
    KP_AUTO_FREE uint32_t *waiting = kp_alloc(count, sizeof(*waiting)); // the next is on top
    for (size_t position = 0, top = 1; top > 0; position++) {
        walk[position] = waiting[--top];
        size_t bottom = top;
        for (uint32_t child = first_child[walk[position]]; child; child = sibling[child])
            waiting[top++] = child;
        if (top - bottom > 1)
            qsort_r(waiting + bottom, top - bottom, sizeof(*waiting), compare_last_first,
                    (void *)tree);
    }
    return walk;
}

// Lists `calls[order[i]]`, or without an order, `calls[i]`.
static struct kp_table *tabulate(struct kp_strings *names, const struct kp_call *calls,
                                 const uint32_t *order, size_t count)
{
    struct kp_column *func = kp_column_new_text(names);
    struct kp_column *module = kp_column_new_text(names);
    struct kp_column *depth = kp_column_new(KP_TYPE_INT32, NULL);
    struct kp_column *kernel = kp_column_new(KP_TYPE_BOOL, NULL);
    struct kp_column *rows = kp_column_new(KP_TYPE_DOUBLE, NULL);
    struct kp_column *weight = kp_column_new(KP_TYPE_DOUBLE, NULL);
    struct kp_column *self = kp_column_new(KP_TYPE_DOUBLE, NULL);
    for (size_t i = 0; i < count; i++) {
        const struct kp_call *call = &calls[order ? order[i] : i];
        kp_column_push_id(func, call->func);
        kp_column_push_id(module, call->module);
        kp_column_push_int32(depth, (int32_t)call->depth);
        kp_column_push_bool(kernel, call->kernel);
        kp_column_push_double(rows, call->total.count);
        kp_column_push_double(weight, call->total.weight);
        kp_column_push_double(self, call->self.weight);
    }
    struct kp_table *table = kp_table_new();
    kp_table_add(table, "func", func);
    kp_table_add(table, "module", module);
    kp_table_add(table, "depth", depth);
    kp_table_add(table, "kernel", kernel);
    kp_table_add(table, "count", rows);
    kp_table_add(table, "weight", weight);
    kp_table_add(table, "self", self);
    return table;
}

struct kp_table *kp_call_tree_table(const struct kp_call_tree *tree)
{
    KP_AUTO_FREE uint32_t *walk = kp_call_tree_walk(tree);
    return tabulate(tree->names, tree->calls.items, walk, tree->calls.count);
}

struct kp_column *kp_call_tree_rows(const struct kp_call_tree *tree)
{
    KP_AUTO_FREE uint32_t *walk = kp_call_tree_walk(tree);
    KP_AUTO_FREE int32_t *positions = kp_alloc(tree->calls.count, sizeof(*positions));
    for (size_t i = 0; i < tree->calls.count; i++)
        positions[walk[i]] = (int32_t)i;
    struct kp_column *column = kp_column_new(KP_TYPE_INT32, NULL);
    KP_VEC_EACH (call, &tree->rows)
        kp_column_push_int32(column, positions[*call]);
    return column;
}

struct kp_table *kp_call_tree_inclusive(const struct kp_call_tree *tree)
{
    const struct kp_call *calls = tree->calls.items;
    KP_CLEANUP(kp_map_free) struct kp_map positions = {0};
    KP_VEC(struct kp_call) sums = {0};
    KP_VEC_RESERVE(&sums, 16);
    for (size_t i = 1; i < tree->calls.count; i++) {
        struct kp_map_entry *position = kp_map_put(&positions, name_of(&calls[i]));
        if (!position->number) {
            KP_VEC_PUSH(&sums, (struct kp_call){.func = calls[i].func, .module = calls[i].module});
            position->number = sums.count;
        }
        struct kp_call *sum = &sums.items[position->number - 1];
        kp_call_total_add(&sum->self, calls[i].self);
        uint32_t outer = calls[i].parent;
        while (outer && name_of(&calls[outer]) != name_of(&calls[i]))
            outer = calls[outer].parent;
        if (!outer)
            kp_call_total_add(&sum->total, calls[i].total);
    }
    struct kp_table *table = tabulate(tree->names, sums.items, NULL, sums.count);
    KP_VEC_FREE(&sums);
    return table;
}
