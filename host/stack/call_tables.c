#include "stack/call_tables.h"

enum column {
    FUNC,
    MODULE,
    DEPTH,
    KERNEL,
    COUNT,
    WEIGHT,
    SELF,
    COLUMNS
};

// The columns that are not wanted are NULL.
struct listing {
    const struct kp_call_tree *tree;
    struct kp_column *columns[COLUMNS];
};

static void start_columns(struct listing *listing, enum column first, enum column last)
{
    for (enum column i = first; i <= last; i++) {
        enum kp_type type = i == DEPTH    ? KP_TYPE_INT32
                            : i == KERNEL ? KP_TYPE_BOOL
                                          : KP_TYPE_DOUBLE;
        listing->columns[i] =
            i <= MODULE ? kp_column_new_text(listing->tree->names) : kp_column_new(type, NULL);
    }
}

static struct kp_table *finish_listing(struct listing *listing)
{
    static const char *const NAMES[COLUMNS] = {"func",  "module", "depth", "kernel",
                                               "count", "weight", "self"};
    struct kp_table *table = kp_table_new();
    for (enum column i = 0; i < COLUMNS; i++) {
        if (listing->columns[i])
            kp_table_add(table, NAMES[i], listing->columns[i]);
    }
    return table;
}

static void push_label(struct listing *listing, struct kp_call_label label)
{
    kp_column_push_id(listing->columns[FUNC], label.func);
    kp_column_push_id(listing->columns[MODULE], label.module);
}

static void push_totals(struct listing *listing, struct kp_call_total total, double self)
{
    kp_column_push_double(listing->columns[COUNT], total.count);
    kp_column_push_double(listing->columns[WEIGHT], total.weight);
    kp_column_push_double(listing->columns[SELF], self);
}

static void push_shape(struct listing *listing, const struct kp_call *call)
{
    push_label(listing,
               call->depth ? listing->tree->labels.items[call->label] : (struct kp_call_label){0});
    kp_column_push_int32(listing->columns[DEPTH], (int32_t)call->depth);
    kp_column_push_bool(listing->columns[KERNEL], call->kernel);
}

// What the rows that end in a call weigh, and what those in it or below it add up to.
struct sums {
    double self;
    struct kp_call_total total;
};

// By call. The caller frees it.
static struct sums *add_up(const struct kp_call_tree *tree)
{
    struct sums *sums = kp_alloc_dense(tree->call_count, sizeof(*sums));
    for (size_t row = 0; row < tree->rows; row++) {
        struct kp_call_total own = kp_call_scales_weigh(&tree->scales, row);
        sums[tree->row_calls[row]].self += own.weight;
        kp_call_total_add(&sums[tree->row_calls[row]].total, own);
    }
    for (size_t id = tree->call_count; --id > 0;)
        kp_call_total_add(&sums[tree->calls[id].caller].total, sums[id].total);
    sums[0].total = tree->total;
    return sums;
}

struct kp_table *kp_call_tree_table(const struct kp_call_tree *tree, double least_share,
                                    bool *is_pruned)
{
    KP_AUTO_FREE struct sums *sums = add_up(tree);
    struct listing listing = {.tree = tree};
    start_columns(&listing, FUNC, SELF);
    double least_weight = least_share * tree->total.weight;
    uint32_t deepest = 0; // a deeper call lies below one that is left out
    for (size_t id = 0; id < tree->call_count; id++) {
        const struct kp_call *call = &tree->calls[id];
        if (call->depth > deepest)
            continue;
        deepest = call->depth;
        if (id == 0 || least_share <= 0 || sums[id].total.weight >= least_weight) {
            push_shape(&listing, call);
            push_totals(&listing, sums[id].total, sums[id].self);
            deepest++;
        }
    }
    *is_pruned = listing.columns[FUNC]->count < tree->call_count;
    return finish_listing(&listing);
}

struct kp_table *kp_call_tree_shape(const struct kp_call_tree *tree, struct kp_column **calls)
{
    struct listing listing = {.tree = tree};
    start_columns(&listing, FUNC, KERNEL);
    for (enum column i = FUNC; i <= KERNEL; i++)
        kp_column_reserve(listing.columns[i], tree->call_count);
    for (size_t id = 0; id < tree->call_count; id++)
        push_shape(&listing, &tree->calls[id]);
    *calls = kp_column_new(KP_TYPE_INT32, NULL);
    kp_column_reserve(*calls, tree->rows);
    for (size_t row = 0; row < tree->rows; row++)
        kp_column_push_id(*calls, tree->row_calls[row]);
    return finish_listing(&listing);
}

// A label gets the total of each call that has it and lies below no other that has.
static void add_up_labels(const struct kp_call_tree *tree, struct sums *by_label)
{
    KP_AUTO_FREE struct sums *sums = add_up(tree);
    KP_AUTO_FREE uint32_t *on_path = kp_alloc(tree->labels.count, sizeof(*on_path));
    const struct kp_call *calls = tree->calls;
    for (size_t id = 1; id < tree->call_count; id++) {
        for (size_t left = id - 1; left != calls[id].caller; left = calls[left].caller)
            on_path[calls[left].label]--;
        struct sums *sum = &by_label[calls[id].label];
        sum->self += sums[id].self;
        if (on_path[calls[id].label]++ == 0)
            kp_call_total_add(&sum->total, sums[id].total);
    }
}

struct kp_table *kp_call_tree_inclusive(const struct kp_call_tree *tree)
{
    KP_AUTO_FREE struct sums *sums = kp_alloc(tree->labels.count, sizeof(*sums));
    add_up_labels(tree, sums);
    struct listing listing = {.tree = tree};
    start_columns(&listing, FUNC, MODULE);
    start_columns(&listing, COUNT, SELF);
    for (size_t label = 0; label < tree->labels.count; label++) {
        push_label(&listing, tree->labels.items[label]);
        push_totals(&listing, sums[label].total, sums[label].self);
    }
    return finish_listing(&listing);
}
