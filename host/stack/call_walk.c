// A call stands for all the nodes that are reached by the same names. Its children are found by
// sorting the children of those nodes by label, so merging needs no look-ups, and memory only for
// the calls that wait beside the current path.
#include "stack/call_walk.h"

#define INSERTION_SORT_MOST 24

// A node, as far as one of its frame's steps.
struct member {
    uint32_t label;
    uint32_t node;
    uint32_t step;
};

struct level {
    struct kp_call call;
    size_t first_waiting; // its children's members start here
};

struct walk {
    const struct kp_call_tree *tree;
    KP_VEC(struct member) waiting; // the next is last
    KP_VEC(struct level) path;     // from the root
    uint32_t *end_calls;           // or NULL; gets the number from 1 of each end's call
    uint32_t entered;
};

static inline uint64_t order_of(const struct member *member)
{
    return (uint64_t)member->label << 32 | member->node;
}

static int compare_last_first(const void *a, const void *b)
{
    return KP_COMPARE(order_of(b), order_of(a));
}

static void sort_last_first(struct member *members, size_t count)
{
    if (count > INSERTION_SORT_MOST) {
        qsort(members, count, sizeof(*members), compare_last_first);
        return;
    }
    for (size_t i = 1; i < count; i++) {
        struct member member = members[i];
        size_t at = i;
        for (; at > 0 && order_of(&members[at - 1]) < order_of(&member); at--)
            members[at] = members[at - 1];
        members[at] = member;
    }
}

static inline void add_member(struct walk *walk, uint32_t node, uint32_t step)
{
    KP_VEC_PUSH(&walk->waiting, (struct member){walk->tree->steps.items[step].label, node, step});
}

static inline void add_children(struct walk *walk, uint32_t node)
{
    const struct kp_call_tree *tree = walk->tree;
    for (uint32_t child = tree->nodes[node].first_child; child; child = tree->nodes[child].sibling)
        add_member(walk, child, tree->first_steps[kp_call_tree_frame(tree, child)]);
}

// Replaces the members of the next call, which lie above `floor`, by those of its children.
static struct level take_call(struct walk *walk, size_t floor)
{
    const struct kp_call_tree *tree = walk->tree;
    size_t end = walk->waiting.count, first = end - 1;
    struct member next = walk->waiting.items[first];
    while (first > floor && walk->waiting.items[first - 1].label == next.label)
        first--;
    struct kp_call call = {.label = next.label,
                           .depth = (uint32_t)walk->path.count,
                           .kernel = tree->steps.items[next.step].kernel};
    walk->entered++;
    for (size_t i = end; i-- > first;) {
        struct member member = walk->waiting.items[i];
        if (!tree->steps.items[member.step].is_last) {
            add_member(walk, member.node, member.step + 1);
            continue;
        }
        uint32_t ended = tree->nodes[member.node].end;
        kp_call_total_add(&call.self, tree->ends.items[ended]);
        if (walk->end_calls)
            walk->end_calls[ended] = walk->entered;
        add_children(walk, member.node);
    }
    struct member *members = walk->waiting.items;
    size_t count = walk->waiting.count - end;
    for (size_t i = 0; i < count; i++)
        members[first + i] = members[end + i];
    walk->waiting.count = first + count;
    sort_last_first(members + first, count);
    call.total = call.self;
    return (struct level){call, first};
}

static void run(struct walk *walk, struct kp_call_visitor visitor)
{
    KP_VEC_PUSH(&walk->path, (struct level){0});
    add_children(walk, 0);
    sort_last_first(walk->waiting.items, walk->waiting.count);
    for (;;) {
        struct level *level = &walk->path.items[walk->path.count - 1];
        if (walk->waiting.count > level->first_waiting) {
            KP_VEC_PUSH(&walk->path, take_call(walk, level->first_waiting));
            if (!visitor.enter(visitor.context, &walk->path.items[walk->path.count - 1].call))
                break;
        } else if (--walk->path.count > 0) {
            kp_call_total_add(&level[-1].call.total, level->call.total);
            if (visitor.leave)
                visitor.leave(visitor.context, &level->call);
        } else {
            break;
        }
    }
    KP_VEC_FREE(&walk->waiting);
    KP_VEC_FREE(&walk->path);
}

void kp_call_tree_walk(const struct kp_call_tree *tree, struct kp_call_visitor visitor)
{
    run(&(struct walk){.tree = tree}, visitor);
}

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
    KP_VEC(uint32_t) open; // the rows of the calls on the path
    double least_weight;
    bool prunes, is_pruned;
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
    KP_VEC_FREE(&listing->open);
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

// The root has depth 0.
static bool list_shape(void *context, const struct kp_call *call)
{
    struct listing *listing = context;
    push_label(listing,
               call->depth ? listing->tree->labels.items[call->label] : (struct kp_call_label){0});
    kp_column_push_int32(listing->columns[DEPTH], (int32_t)call->depth);
    kp_column_push_bool(listing->columns[KERNEL], call->kernel);
    return true;
}

static bool list_call(void *context, const struct kp_call *call)
{
    struct listing *listing = context;
    KP_VEC_PUSH(&listing->open, (uint32_t)listing->columns[FUNC]->count);
    push_totals(listing, call->total, call->self.weight);
    return list_shape(listing, call);
}

static void complete_call(void *context, const struct kp_call *call)
{
    struct listing *listing = context;
    uint32_t row = listing->open.items[--listing->open.count];
    listing->columns[COUNT]->doubles[row] = call->total.count;
    listing->columns[WEIGHT]->doubles[row] = call->total.weight;
    if (!listing->prunes || call->total.weight >= listing->least_weight)
        return;
    listing->is_pruned = true;
    for (enum column i = 0; i < COLUMNS; i++)
        listing->columns[i]->count = row;
}

struct kp_table *kp_call_tree_table(const struct kp_call_tree *tree, double least_share,
                                    bool *is_pruned)
{
    struct listing listing = {
        .tree = tree, .least_weight = least_share * tree->total.weight, .prunes = least_share > 0};
    start_columns(&listing, FUNC, SELF);
    list_call(&listing, &(struct kp_call){.total = tree->total});
    kp_call_tree_walk(tree, (struct kp_call_visitor){list_call, complete_call, &listing});
    *is_pruned = listing.is_pruned;
    return finish_listing(&listing);
}

struct kp_table *kp_call_tree_shape(const struct kp_call_tree *tree, struct kp_column **calls)
{
    struct listing listing = {.tree = tree};
    start_columns(&listing, FUNC, KERNEL);
    list_shape(&listing, &(struct kp_call){0});
    KP_AUTO_FREE uint32_t *end_calls = kp_alloc(tree->ends.count, sizeof(*end_calls));
    run(&(struct walk){.tree = tree, .end_calls = end_calls},
        (struct kp_call_visitor){.enter = list_shape, .context = &listing});
    *calls = kp_column_new(KP_TYPE_INT32, NULL);
    kp_column_reserve(*calls, tree->rows);
    for (size_t row = 0; row < tree->rows; row++)
        kp_column_push_id(*calls, end_calls[tree->row_ends[row]]);
    return finish_listing(&listing);
}

struct label_sum {
    struct kp_call_total total;
    double self;
    uint32_t open; // how many steps on the path have the label
};

// A node on the path from the root, and what the rows in it and its finished children add up to.
struct open_node {
    uint32_t next_child;
    uint32_t first_step;
    struct kp_call_total total;
};

static struct open_node open_node(const struct kp_call_tree *tree, uint32_t id,
                                  struct label_sum *sums)
{
    struct kp_call_node node = tree->nodes[id];
    struct open_node open = {node.first_child, tree->first_steps[kp_call_tree_frame(tree, id)],
                             tree->ends.items[node.end]};
    const struct kp_call_step *step = &tree->steps.items[open.first_step];
    for (; !step->is_last; step++)
        sums[step->label].open++;
    sums[step->label].open++;
    sums[step->label].self += open.total.weight;
    return open;
}

static void close_node(const struct kp_call_tree *tree, const struct open_node *open,
                       struct label_sum *sums)
{
    for (const struct kp_call_step *step = &tree->steps.items[open->first_step];; step++) {
        if (--sums[step->label].open == 0)
            kp_call_total_add(&sums[step->label].total, open->total);
        if (step->is_last)
            return;
    }
}

// A label gets the total of each node that has it and lies below no other that has. That needs no
// merging by name, so it walks the nodes as they are.
static void add_up_labels(const struct kp_call_tree *tree, struct label_sum *sums)
{
    KP_VEC(struct open_node) callers = {0};
    struct open_node open = {.next_child = tree->nodes[0].first_child};
    while (open.next_child || callers.count > 0) {
        uint32_t child = open.next_child;
        if (child) {
            open.next_child = tree->nodes[child].sibling;
            KP_VEC_PUSH(&callers, open);
            open = open_node(tree, child, sums);
        } else {
            close_node(tree, &open, sums);
            struct kp_call_total total = open.total;
            open = callers.items[--callers.count];
            kp_call_total_add(&open.total, total);
        }
    }
    KP_VEC_FREE(&callers);
}

struct kp_table *kp_call_tree_inclusive(const struct kp_call_tree *tree)
{
    KP_AUTO_FREE struct label_sum *sums = kp_alloc(tree->labels.count, sizeof(*sums));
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
