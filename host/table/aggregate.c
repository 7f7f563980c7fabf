#include "table/group.h"
#include "table/order.h"

#include <math.h>

static size_t group_count(const struct kp_groups *groups)
{
    return groups->first_rows.count;
}

static struct kp_column *new_zeros(const struct kp_groups *groups)
{
    struct kp_column *zeros = kp_column_new(KP_TYPE_INT64, NULL);
    for (size_t group = 0; group < group_count(groups); group++)
        kp_column_push_int64(zeros, 0);
    return zeros;
}

struct kp_column *kp_groups_size(const struct kp_groups *groups)
{
    struct kp_column *sizes = new_zeros(groups);
    int64_t *counts = sizes->int64s;
    for (size_t row = 0, rows = groups->rows; row < rows; row++)
        counts[groups->of_row[row]]++;
    return sizes;
}

static void push_nothing(struct kp_column *result, const struct kp_column *source)
{
    if (source->type == KP_TYPE_DOUBLE)
        kp_column_push_double(result, NAN);
    else
        kp_column_push_missing(result);
}

struct total {
    __int128 integer;
    double real;
    uint64_t count;
};

static struct total *add_up(const struct kp_groups *groups, const struct kp_column *column)
{
    struct total *totals = kp_alloc(group_count(groups) + 1, sizeof(*totals));
    const struct kp_column values = *column;
    for (size_t row = 0; row < values.count; row++) {
        if (kp_column_is_void(&values, row))
            continue;
        struct total *total = &totals[groups->of_row[row]];
        total->count++;
        if (values.type == KP_TYPE_INT64)
            total->integer += values.int64s[row];
        else if (values.type == KP_TYPE_UINT64)
            total->integer += values.uint64s[row];
        else if (values.type == KP_TYPE_DOUBLE)
            total->real += values.doubles[row];
        else
            total->integer += values.type == KP_TYPE_INT32 ? values.int32s[row] : values.bools[row];
    }
    return totals;
}

static double value_of(const struct total *total)
{
    return total->real + (double)total->integer;
}

struct kp_column *kp_groups_sum(const struct kp_groups *groups, const struct kp_column *column)
{
    KP_AUTO_FREE struct total *totals = add_up(groups, column);
    bool is_signed = column->type != KP_TYPE_DOUBLE, is_unsigned = is_signed;
    for (size_t group = 0; group < group_count(groups); group++) {
        is_signed &= totals[group].integer == (int64_t)totals[group].integer;
        is_unsigned &= totals[group].integer == (uint64_t)totals[group].integer;
    }
    enum kp_type type = is_signed ? KP_TYPE_INT64 : is_unsigned ? KP_TYPE_UINT64 : KP_TYPE_DOUBLE;
    struct kp_column *sums = kp_column_new(type, column->unit);
    for (size_t group = 0; group < group_count(groups); group++) {
        if (totals[group].count == 0)
            push_nothing(sums, column);
        else if (type == KP_TYPE_DOUBLE)
            kp_column_push_double(sums, value_of(&totals[group]));
        else
            kp_column_push_uint64(sums, (uint64_t)totals[group].integer);
    }
    return sums;
}

struct kp_column *kp_groups_mean(const struct kp_groups *groups, const struct kp_column *column)
{
    KP_AUTO_FREE struct total *totals = add_up(groups, column);
    struct kp_column *means = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    for (size_t group = 0; group < group_count(groups); group++) {
        if (totals[group].count == 0)
            push_nothing(means, column);
        else
            kp_column_push_double(means, value_of(&totals[group]) / (double)totals[group].count);
    }
    return means;
}

struct kp_column *kp_groups_stddev(const struct kp_groups *groups, const struct kp_column *column)
{
    // Two passes, since a sum of squares loses the spread of large values such as times.
    KP_AUTO_FREE struct total *totals = add_up(groups, column);
    KP_AUTO_FREE double *squares = kp_alloc(group_count(groups) + 1, sizeof(*squares));
    for (size_t row = 0; row < groups->rows; row++) {
        if (kp_column_is_void(column, row))
            continue;
        const struct total *total = &totals[groups->of_row[row]];
        double deviation = kp_column_number(column, row) - value_of(total) / (double)total->count;
        squares[groups->of_row[row]] += deviation * deviation;
    }
    struct kp_column *result = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    for (size_t group = 0; group < group_count(groups); group++) {
        if (totals[group].count < 2)
            push_nothing(result, column);
        else
            kp_column_push_double(result, sqrt(squares[group] / (double)(totals[group].count - 1)));
    }
    return result;
}

static void pick_extremes(const struct kp_groups *groups, const struct kp_column *column,
                          bool greatest, uint32_t *picked)
{
    KP_AUTO_FREE uint64_t *least = kp_alloc(group_count(groups) + 1, sizeof(*least));
    for (size_t row = 0; row < groups->rows; row++) {
        if (kp_column_is_void(column, row))
            continue;
        uint32_t group = groups->of_row[row];
        uint64_t key = greatest ? ~kp_order_of(column, row) : kp_order_of(column, row);
        if (picked[group] == KP_NO_ROW || key < least[group]) {
            picked[group] = (uint32_t)row;
            least[group] = key;
        }
    }
}

static void pick_by_rank(const struct kp_groups *groups, const struct kp_column *column,
                         double percent, uint32_t *picked)
{
    KP_AUTO_FREE uint64_t *ranks = kp_alloc(group_count(groups) + 1, sizeof(*ranks));
    size_t values = 0;
    for (size_t row = 0; row < groups->rows; row++) {
        bool counts = !kp_column_is_void(column, row);
        ranks[groups->of_row[row]] += counts;
        values += counts;
    }
    // In whole millionths of a percent, or 99.9% of 1,000 values would round up to the last.
    const uint64_t whole = 100000000, share = (uint64_t)llround(percent * 1e6);
    for (size_t group = 0; group < group_count(groups); group++)
        ranks[group] = KP_MAX((ranks[group] * share + whole - 1) / whole, 1);

    KP_AUTO_FREE uint32_t *rows = kp_rows_in_order(groups->rows);
    kp_order_rows(column, false, rows);
    for (size_t i = 0; i < values; i++) {
        uint32_t group = groups->of_row[rows[i]];
        if (--ranks[group] == 0)
            picked[group] = rows[i];
    }
}

struct kp_column *kp_groups_percentile(const struct kp_groups *groups,
                                       const struct kp_column *column, double percent)
{
    size_t count = group_count(groups);
    KP_AUTO_FREE uint32_t *picked = kp_alloc(count + 1, sizeof(*picked));
    memset(picked, 0xff, count * sizeof(*picked));
    if ((percent == 0 || percent == 100) && column->type != KP_TYPE_TEXT)
        pick_extremes(groups, column, percent == 100, picked);
    else
        pick_by_rank(groups, column, percent, picked);

    struct kp_column *result = kp_column_gather(column, picked, count);
    for (size_t group = 0; column->type == KP_TYPE_DOUBLE && group < count; group++) {
        if (picked[group] == KP_NO_ROW) {
            result->missing[group] = 0;
            result->doubles[group] = NAN;
        }
    }
    return result;
}

struct kp_column *kp_groups_distinct(const struct kp_groups *groups, const struct kp_column *column)
{
    KP_AUTO_GROUPS struct kp_groups values;
    kp_groups_init(&values, groups->rows);
    kp_groups_split(&values, &(struct kp_column){.type = KP_TYPE_INT32, .ids = groups->of_row});
    kp_groups_split(&values, column);
    struct kp_column *counts = new_zeros(groups);
    KP_VEC_EACH (row, &values.first_rows)
        counts->int64s[groups->of_row[*row]] += !kp_column_is_void(column, *row);
    return counts;
}
