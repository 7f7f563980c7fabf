#include "stack/leaves.h"

#include "table/optional.h"

#define LEAST_KEPT_ROWS (1 << 14)

// Saving and ranking ask for the leaves of the same addresses several times, often through copies
// of the column, and checking the last grouping costs a tenth of making one.
static bool is_worth_keeping(const struct kp_column *column)
{
    return column->locations && !column->missing && column->count >= LEAST_KEPT_ROWS;
}

void kp_leaves_free(struct kp_leaves *leaves)
{
    if (is_worth_keeping(leaves->column)) {
        struct kp_groups *latest = kp_symbolizer_latest_groups(kp_symbolizer_of(leaves->column));
        kp_groups_free(latest);
        *latest = leaves->groups;
    } else {
        kp_groups_free(&leaves->groups);
    }
    free(leaves->numbers);
    free(leaves->nodes);
    free(leaves->names);
    kp_column_release(leaves->shortened);
}

static void list_nodes(struct kp_leaves *leaves)
{
    const kp_row_list *first_rows = &leaves->groups.first_rows;
    leaves->nodes = kp_realloc(leaves->nodes, first_rows->count, sizeof(*leaves->nodes));
    for (size_t group = 0; group < first_rows->count; group++)
        leaves->nodes[group] = kp_column_leaf(leaves->column, first_rows->items[group]);
}

// Takes over the latest grouping, if each row has the address of its group's first. An address
// may then have several groups, which costs only a little time.
static bool reuse_groups(struct kp_leaves *leaves)
{
    const struct kp_column *column = leaves->column;
    struct kp_groups *latest = kp_symbolizer_latest_groups(kp_symbolizer_of(column));
    if (!is_worth_keeping(column) || latest->rows != column->count)
        return false;
    leaves->groups = *latest;
    *latest = (struct kp_groups){0};
    list_nodes(leaves);
    for (size_t row = 0; row < column->count; row++) {
        struct kp_stack_node first = leaves->nodes[leaves->groups.of_row[row]];
        if (first.ip != column->uint64s[row] || first.location != column->locations[row]) {
            kp_groups_free(&leaves->groups);
            return false;
        }
    }
    return true;
}

static void find_groups(struct kp_leaves *leaves)
{
    const struct kp_column *column = leaves->column;
    kp_groups_init(&leaves->groups, column->count);
    struct kp_column key = *column;
    KP_AUTO_FREE uint32_t *frames =
        column->locations ? NULL : kp_alloc(column->count, sizeof(*frames));
    for (size_t row = 0; frames && row < column->count; row++)
        frames[row] = kp_stacks_link(kp_stacks_of(column->dictionary), column->ids[row]).frame;
    key.values = frames ? frames : key.values;
    kp_groups_split_located(&leaves->groups, &key);
    list_nodes(leaves);
}

static struct kp_leaves innermost_of(const struct kp_column *column, bool with_frames)
{
    struct kp_leaves leaves = {.column = column};
    if (!reuse_groups(&leaves))
        find_groups(&leaves);
    size_t count = leaves.groups.first_rows.count;
    struct kp_symbolizer *symbolizer = kp_symbolizer_of(column);
    leaves.numbers = kp_symbolizer_locate(symbolizer, leaves.nodes, count, with_frames);
    leaves.names = kp_alloc(count, sizeof(*leaves.names));
    for (size_t group = 0; group < count; group++) {
        if (!kp_leaf_is_missing(&leaves, group))
            leaves.names[group] = kp_symbolizer_names_at(symbolizer, leaves.numbers[group]);
    }
    return leaves;
}

// From 2.41, glibc makes every call that can block, such as read or poll, through the same few
// functions, which would be the `func` of all waits. So those count as part of their caller.
enum {
    MOST_CANCELLATION_FRAMES = 3
};

static bool is_cancellation_helper(const struct kp_leaves *leaves, size_t group)
{
    if (!leaves->names[group].has_symbol)
        return false;
    struct kp_strings *strings = kp_symbolizer_strings(kp_symbolizer_of(leaves->column));
    const char *func = kp_strings_get(strings, leaves->names[group].func).bytes;
    return strncmp(func, "__syscall_cancel", strlen("__syscall_cancel")) == 0 ||
           strcmp(func, "__internal_syscall_cancel") == 0;
}

// The stacks without their innermost frame where that is such a function; NULL if it never is.
static struct kp_column *without_helpers(const struct kp_leaves *leaves)
{
    const struct kp_column *column = leaves->column;
    size_t count = leaves->groups.first_rows.count;
    KP_AUTO_FREE bool *is_helper = kp_alloc(count, sizeof(*is_helper));
    bool has_any = false;
    for (size_t group = 0; !column->locations && group < count; group++)
        has_any |= is_helper[group] = is_cancellation_helper(leaves, group);
    if (!has_any)
        return NULL;
    struct kp_column *shortened = kp_column_new_stack(column->dictionary);
    kp_column_reserve(shortened, column->count);
    for (size_t row = 0; row < column->count; row++) {
        uint32_t stack = kp_column_is_missing(column, row) ? 0 : column->ids[row];
        uint32_t caller = kp_stacks_link(kp_stacks_of(column->dictionary), stack).caller;
        if (kp_column_is_missing(column, row))
            kp_column_push_missing(shortened);
        else
            kp_column_push_id(shortened,
                              is_helper[leaves->groups.of_row[row]] && caller ? caller : stack);
    }
    return shortened;
}

struct kp_leaves kp_leaves_of(const struct kp_column *column, bool with_frames)
{
    struct kp_leaves leaves = innermost_of(column, with_frames);
    for (int i = 0; i < MOST_CANCELLATION_FRAMES; i++) {
        struct kp_column *shortened = without_helpers(&leaves);
        if (!shortened)
            break;
        kp_leaves_free(&leaves);
        leaves = innermost_of(shortened, with_frames);
        leaves.shortened = shortened;
    }
    return leaves;
}
