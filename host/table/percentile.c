#include "table/percentile.h"

#include "table/parts.h"
#include "table/radix.h"

#include <math.h>

// Groups differ in size, so they are shared out in more parts than there are threads.
#define SELECTING_PARTS 256

// From 1, among `count` values.
static uint64_t rank_of(double percent, uint64_t count)
{
    // In whole millionths of a percent, or 99.9% of 1,000 values would round up to the last.
    const uint64_t whole = 100000000, share = (uint64_t)llround(percent * 1e6);
    if (count <= UINT32_MAX)
        return KP_MAX((count * share + whole - 1) / whole, 1);
    return KP_MAX((uint64_t)(((unsigned __int128)count * share + whole - 1) / whole), 1);
}

// The values' orders are laid out by group, and then each group's is selected from its own.
struct selection {
    const struct kp_groups *groups;
    const struct kp_column *column;
    double percent;
    uint32_t *next[KP_MAX_PARTS]; // by group: where the part's next order goes
    const uint32_t *ends;         // of the groups, once they are filled
    uint64_t *orders;             // in the end, a group's first is the one selected
};

static bool may_be_void(const struct kp_column *column)
{
    return column->missing || column->type == KP_TYPE_DOUBLE;
}

static void count_part(void *context, struct kp_part part)
{
    struct selection *selection = context;
    const struct kp_column column = *selection->column;
    const uint32_t *group_of = selection->groups->of_row;
    // With a cache line to spare, which keeps two parts apart.
    uint32_t *sizes = kp_alloc_dense(selection->groups->first_rows.count + 16, sizeof(*sizes));
    for (size_t row = part.first; row < part.end; row++)
        sizes[group_of[row]] += !kp_column_is_void(&column, row);
    selection->next[part.index] = sizes;
}

static void deal_part(void *context, struct kp_part part)
{
    const struct selection *selection = context;
    const struct kp_column column = *selection->column;
    const uint32_t *group_of = selection->groups->of_row;
    uint32_t *next = selection->next[part.index];
    uint64_t *dealt = selection->orders;
    bool has_no_void = !may_be_void(&column);
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        uint64_t orders[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        kp_orders_load(&column, NULL, first, count, orders);
        for (size_t i = 0, row = first; i < count; i++, row++) {
            if (has_no_void || !kp_column_is_void(&column, row))
                dealt[next[group_of[row]]++] = orders[i];
        }
    }
}

static size_t start_of(const struct selection *selection, size_t group)
{
    return group ? selection->ends[group - 1] : 0;
}

static void select_part(void *context, struct kp_part groups)
{
    const struct selection *selection = context;
    for (size_t group = groups.first; group < groups.end; group++) {
        uint64_t *orders = selection->orders + start_of(selection, group);
        size_t count = selection->ends[group] - start_of(selection, group);
        if (count > 1)
            *orders = kp_radix_select(orders, count, rank_of(selection->percent, count) - 1);
    }
}

struct kp_column *kp_percentiles_select(const struct kp_groups *groups,
                                        const struct kp_column *column, double percent)
{
    size_t rows = groups->rows, count = groups->first_rows.count;
    KP_AUTO_FREE uint64_t *orders = kp_realloc_dense(NULL, rows, sizeof(*orders));
    struct selection selection = {groups, column, percent, .orders = orders};
    size_t parts = kp_parts_for_threads(rows, count / 8);
    kp_parts_run(rows, parts, count_part, &selection);
    uint32_t start = 0;
    for (size_t group = 0; group < count; group++) {
        for (size_t part = 0; part < parts; part++) {
            uint32_t size = selection.next[part][group];
            selection.next[part][group] = start;
            start += size;
        }
    }
    kp_parts_run(rows, parts, deal_part, &selection);
    selection.ends = selection.next[parts - 1];
    kp_parts_run(count, parts > 1 ? KP_MIN(count, SELECTING_PARTS) : 1, select_part, &selection);

    struct kp_column *result = kp_column_new_like(column);
    kp_column_reserve(result, count);
    for (size_t group = 0; group < count; group++) {
        if (selection.ends[group] > start_of(&selection, group))
            kp_column_push_order(result, orders[start_of(&selection, group)]);
        else if (column->type == KP_TYPE_DOUBLE)
            kp_column_push_double(result, NAN);
        else
            kp_column_push_missing(result);
    }
    for (size_t part = 0; part < parts; part++)
        free(selection.next[part]);
    return result;
}

void kp_percentiles_pick(const struct kp_groups *groups, const struct kp_column *column,
                         const struct kp_column *counts, double percent, uint32_t *picked)
{
    KP_AUTO_FREE uint64_t *ranks = kp_alloc(groups->first_rows.count, sizeof(*ranks));
    size_t values = 0;
    for (size_t row = 0; row < groups->rows; row++) {
        ranks[groups->of_row[row]] += kp_occurrences(column, counts, row);
        values += !kp_column_is_void(column, row);
    }
    for (size_t group = 0; group < groups->first_rows.count; group++) {
        ranks[group] = rank_of(percent, ranks[group]);
        picked[group] = KP_NO_ROW;
    }

    KP_AUTO_FREE uint32_t *rows =
        kp_sorted_rows(&(struct kp_sort_key){.column = column}, 1, groups->rows, values);
    for (size_t i = 0; i < values; i++) {
        uint32_t group = groups->of_row[rows[i]];
        uint64_t times = counts ? kp_occurrences(column, counts, rows[i]) : 1;
        if (ranks[group] && ranks[group] <= times)
            picked[group] = rows[i];
        ranks[group] -= KP_MIN(ranks[group], times);
    }
}
