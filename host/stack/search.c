#include "stack/search.h"

#include "base/map.h"
#include "stack/dictionary.h"
#include "stack/leaves.h"
#include "stack/reach.h"

typedef KP_VEC(uint32_t) id_list;

// Gives a stack a value above 0, from the id of its innermost frame and its caller's value.
typedef uint32_t fold_step(void *context, uint32_t frame, uint32_t of_caller);

// Works a value out from the root down, once for each stack. The empty stack's is 1.
struct fold {
    struct kp_stacks *stacks;
    fold_step *step;
    void *context;
    uint32_t *values; // by stack; 0 until it is known
    id_list path;
};

static struct fold new_fold(const struct kp_column *column, fold_step *step, void *context)
{
    struct fold fold = {
        .stacks = kp_stacks_of(column->dictionary), .step = step, .context = context};
    fold.values = kp_alloc(kp_stacks_count(fold.stacks), sizeof(*fold.values));
    fold.values[0] = 1;
    return fold;
}

static void free_fold(struct fold *fold)
{
    free(fold->values);
    KP_VEC_FREE(&fold->path);
}

static uint32_t fold_stack(struct fold *fold, uint32_t stack)
{
    for (; !fold->values[stack]; stack = kp_stacks_link(fold->stacks, stack).caller)
        KP_VEC_PUSH(&fold->path, stack);
    uint32_t value = fold->values[stack];
    while (fold->path.count) {
        stack = fold->path.items[--fold->path.count];
        value = fold->step(fold->context, kp_stacks_link(fold->stacks, stack).frame, value);
        fold->values[stack] = value;
    }
    return value;
}

// As kp_reach_locate, for the frames of these stacks and with their inlined calls.
static uint32_t *locate_frames(const struct kp_column *column, const uint32_t *ids, size_t count)
{
    struct kp_stacks *stacks = kp_stacks_of(column->dictionary);
    KP_AUTO_REACH struct kp_stack_reach reach = kp_reach_of(stacks, ids, count);
    return kp_reach_locate(&reach, stacks, true);
}

enum {
    ABSENT = 1,
    PRESENT
};

struct search {
    uint32_t *numbers; // the symbolizer's, by frame
    uint8_t *by_frame; // verdicts; 0 until they are known
    struct kp_symbolizer *symbolizer;
    const struct kp_condition *condition;
    struct kp_map verdicts; // by function
};

static void free_search(struct search *search)
{
    kp_map_free(&search->verdicts);
    free(search->numbers);
    free(search->by_frame);
}

static uint32_t search_step(void *context, uint32_t id, uint32_t verdict)
{
    struct search *search = context;
    if (verdict == PRESENT || search->by_frame[id])
        return KP_MAX(verdict, search->by_frame[id]);
    for (size_t i = 0, count = 1; i < count && verdict == ABSENT; i++) {
        uint32_t func =
            kp_symbolizer_frames_at(search->symbolizer, search->numbers[id], &count)[i].func;
        struct kp_map_entry *known = kp_map_put(&search->verdicts, func);
        if (!known->number) {
            struct kp_string name = kp_strings_get(kp_symbolizer_strings(search->symbolizer), func);
            known->number =
                search->condition->accepts(name, search->condition->context) ? PRESENT : ABSENT;
        }
        verdict = (uint32_t)known->number;
    }
    return search->by_frame[id] = (uint8_t)verdict;
}

void kp_selection_narrow_by_stack(struct kp_selection *selection, const struct kp_column *stacks,
                                  const struct kp_condition *condition)
{
    const struct kp_stacks *store = kp_stacks_of(stacks->dictionary);
    KP_AUTO_FREE uint32_t *ids = kp_realloc(NULL, selection->count, sizeof(*ids));
    for (size_t i = 0; i < selection->count; i++)
        ids[i] = stacks->ids[selection->rows[i]];
    KP_CLEANUP(free_search)
    struct search search = {.numbers = locate_frames(stacks, ids, selection->count),
                            .by_frame = kp_alloc(kp_stacks_frame_count(store), 1),
                            .symbolizer = kp_symbolizer_of(stacks),
                            .condition = condition};
    KP_CLEANUP(free_fold) struct fold fold = new_fold(stacks, search_step, &search);
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++) {
        uint32_t row = selection->rows[i];
        selection->rows[kept] = row;
        kept += (fold_stack(&fold, ids[i]) == PRESENT) != condition->negated;
    }
    selection->count = kept;
}

// The distinct neighbors on a stack form a list, whose rest is shared with the stack's caller.
struct link {
    uint32_t neighbor; // 0 for a link that only notes `innermost`
    uint32_t rest;     // the next link with a neighbor; 0 at the end
    uint32_t innermost;
    struct kp_call_total total; // of the rows whose list starts here
};

struct neighborhood {
    const uint32_t *numbers; // the symbolizer's, by frame
    struct kp_symbolizer *symbolizer;
    uint32_t func;
    enum kp_neighbors which;
    KP_VEC(struct link) links; // the fold's values index it
};

static bool is_listed(const struct neighborhood *around, uint32_t link, uint32_t func)
{
    while (link && around->links.items[link].neighbor != func)
        link = around->links.items[link].rest;
    return link;
}

static uint32_t enter_function(struct neighborhood *around, uint32_t link, uint32_t callee)
{
    struct link outer = around->links.items[link];
    uint32_t caller = outer.innermost, rest = outer.neighbor ? link : outer.rest;
    uint32_t own = around->which == KP_CALLERS ? callee : caller;
    uint32_t other = around->which == KP_CALLERS ? caller : callee;
    bool is_new = own == around->func && other && !is_listed(around, rest, other);
    KP_VEC_PUSH(&around->links,
                (struct link){.neighbor = is_new ? other : 0, .rest = rest, .innermost = callee});
    return (uint32_t)around->links.count - 1;
}

static uint32_t neighbor_step(void *context, uint32_t id, uint32_t link)
{
    struct neighborhood *around = context;
    size_t count;
    const struct kp_named_frame *frames =
        kp_symbolizer_frames_at(around->symbolizer, around->numbers[id], &count);
    while (count)
        link = enter_function(around, link, frames[--count].func);
    return link;
}

static struct kp_table *list_neighbors(struct neighborhood *around)
{
    struct kp_column *funcs = kp_column_new_text(kp_symbolizer_strings(around->symbolizer));
    struct kp_column *counts = kp_column_new(KP_TYPE_DOUBLE, NULL);
    struct kp_column *weights = kp_column_new(KP_TYPE_DOUBLE, NULL);
    KP_CLEANUP(kp_map_free) struct kp_map rows = {0};
    // The rest of a list comes before its head, so each link is complete when it is reached.
    for (size_t i = around->links.count; i-- > 1;) {
        const struct link *link = &around->links.items[i];
        kp_call_total_add(&around->links.items[link->rest].total, link->total);
        if (!link->neighbor)
            continue;
        struct kp_map_entry *row = kp_map_put(&rows, link->neighbor);
        if (!row->number) {
            kp_column_push_id(funcs, link->neighbor);
            kp_column_push_double(counts, 0);
            kp_column_push_double(weights, 0);
            row->number = funcs->count;
        }
        counts->doubles[row->number - 1] += link->total.count;
        weights->doubles[row->number - 1] += link->total.weight;
    }
    struct kp_table *table = kp_table_new();
    kp_table_add(table, "func", funcs);
    kp_table_add(table, "count", counts);
    kp_table_add(table, "weight", weights);
    return table;
}

struct kp_table *kp_table_neighbors(const struct kp_table *table, const char *func,
                                    enum kp_neighbors which, struct kp_call_tree_options options,
                                    double *weight, struct kp_error *err)
{
    const struct kp_column *stacks = kp_table_stack_column(table);
    if (!stacks) {
        kp_fail(err, KP_ERROR_USAGE, "this table has no stacks");
        kp_error_advise(err, "open its source with stack = true, or keep \"stack\" when grouping");
        return NULL;
    }
    KP_AUTO_FREE uint32_t *numbers = locate_frames(stacks, stacks->ids, table->rows);
    struct neighborhood around = {
        .numbers = numbers, .symbolizer = kp_symbolizer_of(stacks), .which = which};
    around.func = kp_strings_intern_text(kp_symbolizer_strings(around.symbolizer), func);
    KP_VEC_PUSH(&around.links, (struct link){0}); // the end of every list
    KP_VEC_PUSH(&around.links, (struct link){0}); // the empty stack
    KP_CLEANUP(free_fold) struct fold fold = new_fold(stacks, neighbor_step, &around);
    KP_AUTO_CALL_SCALES struct kp_call_scales scales = kp_call_scales_of(table, options);
    *weight = 0;
    for (size_t row = 0; row < table->rows; row++) {
        struct kp_call_total total = kp_call_scales_weigh(&scales, row);
        uint32_t link = fold_stack(&fold, stacks->ids[row]);
        kp_call_total_add(&around.links.items[link].total, total);
        *weight += total.weight;
    }
    struct kp_table *neighbors = list_neighbors(&around);
    KP_VEC_FREE(&around.links);
    return neighbors;
}

struct paths {
    const struct kp_stacks *stacks;
    struct kp_symbolizer *symbolizer;
    uint32_t *funcs;         // by frame, plus 1; 0 until it is known
    struct kp_stacks *named; // in which those stand for frames
};

static uint32_t path_step(void *context, uint32_t id, uint32_t of_caller)
{
    struct paths *paths = context;
    if (!paths->funcs[id]) {
        struct kp_stack_node frame = kp_stacks_frame(paths->stacks, id);
        paths->funcs[id] =
            kp_symbolizer_names(paths->symbolizer, frame.location, frame.ip).func + 1;
    }
    uint32_t path;
    kp_stacks_extend(paths->named, of_caller - 1, &paths->funcs[id], 1, &path);
    return path + 1;
}

struct kp_column *kp_column_merge_alike(const struct kp_column *stacks)
{
    const struct kp_stacks *store = kp_stacks_of(stacks->dictionary);
    KP_AUTO_FREE uint32_t *funcs = kp_alloc(kp_stacks_frame_count(store), sizeof(*funcs));
    struct paths paths = {store, kp_symbolizer_of(stacks), funcs, kp_stacks_new()};
    KP_CLEANUP(free_fold) struct fold fold = new_fold(stacks, path_step, &paths);
    struct kp_column *merged = kp_column_slice(stacks, 0, stacks->count);
    for (size_t row = 0; row < merged->count; row++)
        merged->ids[row] = fold_stack(&fold, merged->ids[row]) - 1;
    KP_AUTO_FREE uint32_t *firsts = kp_alloc(kp_stacks_count(paths.named), sizeof(*firsts));
    for (size_t row = 0; row < merged->count; row++) {
        uint32_t *first = &firsts[merged->ids[row]];
        merged->ids[row] = *first = *first ? *first : stacks->ids[row];
    }
    kp_stacks_release(paths.named);
    return merged;
}

// In place of a string's id, plus 1.
#define PASSED_OVER UINT32_MAX

static uint32_t judge_frame(struct kp_stacks *store, uint32_t id, kp_frame_judge *judge,
                            void *context, struct kp_strings *results)
{
    struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(store);
    const struct kp_strings *names = kp_symbolizer_strings(symbolizer);
    struct kp_stack_node node = kp_stacks_frame(store, id);
    struct kp_frame_names outer = kp_symbolizer_names(symbolizer, node.location, node.ip);
    for (size_t i = 0, count = 1; i < count; i++) {
        struct kp_named_frame frame =
            kp_symbolizer_frames(symbolizer, node.location, node.ip, &count)[i];
        struct kp_frame_texts texts = {kp_strings_get(names, frame.func).bytes,
                                       kp_strings_get(names, outer.module).bytes,
                                       frame.file ? kp_strings_get(names, frame.file).bytes : NULL,
                                       outer.kind == KP_CODE_KERNEL};
        const char *result = judge(&texts, context);
        if (result)
            return kp_strings_intern_text(results, result) + 1;
    }
    return PASSED_OVER;
}

struct kp_column *kp_column_innermost(const struct kp_column *stacks, kp_frame_judge *judge,
                                      void *context)
{
    struct kp_stacks *store = kp_stacks_of(stacks->dictionary);
    struct kp_symbolizer *symbolizer = kp_symbolizer_of(stacks);
    KP_AUTO_FREE uint32_t *by_frame = kp_alloc(kp_stacks_frame_count(store), sizeof(*by_frame));
    KP_AUTO_COLUMN struct kp_column *column = kp_column_new_text(NULL);
    for (size_t row = 0; row < stacks->count; row++) {
        uint32_t result = PASSED_OVER;
        for (uint32_t stack = stacks->ids[row]; stack && result == PASSED_OVER;) {
            struct kp_stack_link link = kp_stacks_link(store, stack);
            if (!by_frame[link.frame])
                by_frame[link.frame] =
                    judge_frame(store, link.frame, judge, context, column->strings);
            result = by_frame[link.frame];
            stack = link.caller;
        }
        if (result != PASSED_OVER) {
            kp_column_push_id(column, result - 1);
        } else if (stacks->ids[row]) {
            struct kp_stack_node leaf = kp_column_leaf(stacks, row);
            uint32_t func =
                kp_symbolizer_frames(symbolizer, leaf.location, leaf.ip, &(size_t){0})->func;
            struct kp_string name = kp_strings_get(kp_symbolizer_strings(symbolizer), func);
            kp_column_push_text(column, name.bytes, name.size);
        } else {
            kp_column_push_missing(column);
        }
    }
    return kp_column_retain(column);
}
