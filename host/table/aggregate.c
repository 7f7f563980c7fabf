// Reductions over groups that are listed, and the aggregates that count or pick rows.
#include "table/group.h"
#include "table/percentile.h"

#include <math.h>

static size_t group_count(const struct kp_groups *groups)
{
    return groups->first_rows.count;
}

struct reducing {
    const struct kp_groups *groups;
    struct kp_reduction reduction;
    char *states[KP_MAX_PARTS];
};

static void add_part(void *context, struct kp_part part)
{
    struct reducing *reducing = context;
    const struct kp_reducer *reducer = reducing->reduction.reducer;
    char *states = reducing->states[part.index] =
        kp_alloc_dense(group_count(reducing->groups) + KP_PADDING_STATES, reducer->state_size);
    reducer->add(&reducing->reduction, part, reducing->groups->of_row + part.first, states);
}

struct kp_column *kp_groups_reduce(const struct kp_groups *groups, struct kp_reduction reduction)
{
    size_t count = group_count(groups), size = reduction.reducer->state_size, rows = groups->rows;
    size_t parts =
        reduction.rounds ? kp_parts_count(rows, count) : kp_parts_for_threads(rows, count);
    struct reducing reducing = {groups, .reduction = reduction};
    kp_parts_run(rows, parts, add_part, &reducing);
    for (size_t part = 1; part < parts; part++) {
        for (size_t at = 0; at < count * size; at += size)
            reduction.reducer->merge(&reduction, reducing.states[0] + at,
                                     reducing.states[part] + at);
        free(reducing.states[part]);
    }
    return reduction.reducer->finish(&reduction, reducing.states[0], count);
}

static void add_sizes(const struct kp_reduction *reduction, struct kp_part rows,
                      const uint32_t *groups, void *states)
{
    (void)reduction;
    uint32_t *sizes = states;
#pragma GCC unroll 4
    for (size_t i = 0; i < rows.end - rows.first; i++)
        sizes[groups[i]]++;
}

static void merge_sizes(const struct kp_reduction *reduction, void *size, const void *later)
{
    (void)reduction;
    *(uint32_t *)size += *(const uint32_t *)later;
}

static struct kp_column *finish_sizes(const struct kp_reduction *reduction, void *states,
                                      size_t count)
{
    (void)reduction;
    KP_AUTO_FREE uint32_t *sizes = states;
    struct kp_column *column = kp_column_new(KP_TYPE_INT64, NULL);
    kp_column_reserve(column, count);
    for (size_t group = 0; group < count; group++)
        kp_column_push_int64(column, sizes[group]);
    return column;
}

struct kp_reduction kp_reduction_size(void)
{
    static const struct kp_reducer SIZE = {sizeof(uint32_t), add_sizes, merge_sizes, finish_sizes};
    return (struct kp_reduction){.reducer = &SIZE};
}

struct kp_column *kp_groups_size(const struct kp_groups *groups)
{
    return kp_groups_reduce(groups, kp_reduction_size());
}

struct extreme {
    uint64_t key;
    size_t row; // from 1; 0 if there is none
};

static inline void offer_extreme(struct extreme *extreme, struct extreme offered)
{
    if (!extreme->row || offered.key < extreme->key)
        *extreme = offered;
}

// Keys are orders with the bits of `flip` inverted.
static inline void add_extremes(const struct kp_reduction *reduction, struct kp_part part,
                                const uint32_t *groups, struct extreme *extremes, uint64_t flip)
{
    const struct kp_column column = *reduction->column, *counts = reduction->counts;
    bool all_count = !counts && !column.missing && column.type != KP_TYPE_DOUBLE;
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        uint64_t orders[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        kp_orders_load(&column, NULL, first, count, orders);
        for (size_t i = 0, row = first; i < count; i++, row++) {
            if (all_count || kp_occurrences(&column, counts, row))
                offer_extreme(&extremes[groups[row - part.first]],
                              (struct extreme){orders[i] ^ flip, row + 1});
        }
    }
}

static void add_least(const struct kp_reduction *reduction, struct kp_part part,
                      const uint32_t *groups, void *states)
{
    add_extremes(reduction, part, groups, states, 0);
}

static void add_greatest(const struct kp_reduction *reduction, struct kp_part part,
                         const uint32_t *groups, void *states)
{
    add_extremes(reduction, part, groups, states, UINT64_MAX);
}

static void merge_extremes(const struct kp_reduction *reduction, void *state,
                           const void *later_state)
{
    (void)reduction;
    const struct extreme *later = later_state;
    if (later->row)
        offer_extreme(state, *later);
}

// The values in those rows. KP_NO_ROW stands for nothing.
static struct kp_column *values_in(const struct kp_column *column, const uint32_t *picked,
                                   size_t count)
{
    struct kp_column *result = kp_column_gather(column, picked, count);
    for (size_t group = 0; column->type == KP_TYPE_DOUBLE && group < count; group++) {
        if (picked[group] == KP_NO_ROW) {
            result->missing[group] = 0;
            result->doubles[group] = NAN;
        }
    }
    return result;
}

static struct kp_column *finish_extremes(const struct kp_reduction *reduction, void *states,
                                         size_t count)
{
    KP_AUTO_FREE struct extreme *extremes = states;
    KP_AUTO_FREE uint32_t *picked = kp_alloc(count, sizeof(*picked));
    for (size_t group = 0; group < count; group++)
        picked[group] = extremes[group].row ? (uint32_t)extremes[group].row - 1 : KP_NO_ROW;
    return values_in(reduction->column, picked, count);
}

struct kp_reduction kp_reduction_percentile(const struct kp_column *column,
                                            const struct kp_column *counts, double percent)
{
    static const struct kp_reducer LEAST = {sizeof(struct extreme), add_least, merge_extremes,
                                            finish_extremes};
    static const struct kp_reducer GREATEST = {sizeof(struct extreme), add_greatest, merge_extremes,
                                               finish_extremes};
    if ((percent != 0 && percent != 100) || column->type == KP_TYPE_TEXT)
        return (struct kp_reduction){0};
    return (struct kp_reduction){percent == 0 ? &LEAST : &GREATEST, column, .counts = counts};
}

struct kp_column *kp_groups_percentile(const struct kp_groups *groups,
                                       const struct kp_column *column,
                                       const struct kp_column *counts, double percent)
{
    if (!counts && kp_type_is_number(column->type))
        return kp_percentiles_select(groups, column, percent);
    KP_AUTO_FREE uint32_t *picked = kp_alloc(group_count(groups), sizeof(*picked));
    kp_percentiles_pick(groups, column, counts, percent, picked);
    return values_in(column, picked, group_count(groups));
}

struct kp_column *kp_groups_distinct(const struct kp_groups *groups, const struct kp_column *column)
{
    struct kp_column unlocated = *column, *key = &unlocated;
    unlocated.locations = NULL;
    KP_AUTO_GROUPS struct kp_groups values;
    kp_groups_find(&values, (struct kp_grouping_job){groups->rows, &key, 1, .within = groups},
                   NULL);
    uint32_t *counts = kp_alloc(group_count(groups), sizeof(*counts));
    KP_VEC_EACH (row, &values.first_rows)
        counts[groups->of_row[*row]] += !kp_column_is_void(column, *row);
    return finish_sizes(NULL, counts, group_count(groups));
}
