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

// Counts are whole. A count past this one is no count of rows, and could overflow a sum.
#define MAX_COUNT 0x1p53

// How often the value in a row counts; 0 if it is void.
static inline uint64_t occurrences(const struct kp_column *column, const struct kp_column *counts,
                                   size_t row)
{
    if (kp_column_is_void(column, row))
        return 0;
    if (!counts)
        return 1;
    double count = kp_column_number(counts, row);
    return count > 0 ? (uint64_t)KP_MIN(count, MAX_COUNT) : 0;
}

// For any type of number but double, and for booleans.
static inline __int128 integer_at(const struct kp_column *column, size_t row)
{
    if (column->type == KP_TYPE_INT64)
        return column->int64s[row];
    if (column->type == KP_TYPE_UINT64)
        return column->uint64s[row];
    return column->type == KP_TYPE_INT32 ? column->int32s[row] : column->bools[row];
}

struct total {
    __int128 integer;
    double real;
    uint64_t count;
};

static inline __attribute__((always_inline)) void add_rows(struct total *totals,
                                                           const uint32_t *group_of,
                                                           struct kp_column values,
                                                           const struct kp_column *counts)
{
    for (size_t row = 0; row < values.count; row++) {
        uint64_t times = occurrences(&values, counts, row);
        if (!times)
            continue;
        struct total *total = &totals[group_of[row]];
        total->count += times;
        if (values.type == KP_TYPE_DOUBLE)
            total->real += values.doubles[row] * (double)times;
        else
            total->integer = (__int128)((unsigned __int128)total->integer +
                                        (unsigned __int128)integer_at(&values, row) * times);
    }
}

static struct total *add_up(const struct kp_groups *groups, const struct kp_column *column,
                            const struct kp_column *counts)
{
    struct total *totals = kp_alloc(group_count(groups) + 1, sizeof(*totals));
    // Inlined twice, so that the usual loop does not multiply.
    if (counts)
        add_rows(totals, groups->of_row, *column, counts);
    else
        add_rows(totals, groups->of_row, *column, NULL);
    return totals;
}

static double value_of(const struct total *total)
{
    return total->real + (double)total->integer;
}

struct kp_column *kp_groups_sum(const struct kp_groups *groups, const struct kp_column *column,
                                const struct kp_column *counts)
{
    KP_AUTO_FREE struct total *totals = add_up(groups, column, counts);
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

struct kp_column *kp_groups_mean(const struct kp_groups *groups, const struct kp_column *column,
                                 const struct kp_column *counts)
{
    KP_AUTO_FREE struct total *totals = add_up(groups, column, counts);
    struct kp_column *means = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    for (size_t group = 0; group < group_count(groups); group++) {
        if (totals[group].count == 0)
            push_nothing(means, column);
        else
            kp_column_push_double(means, value_of(&totals[group]) / (double)totals[group].count);
    }
    return means;
}

// Integers are subtracted before they are rounded, or large ones such as times would lose their
// spread.
static double difference(const struct kp_column *column, size_t row, size_t other)
{
    return column->type == KP_TYPE_DOUBLE
               ? column->doubles[row] - column->doubles[other]
               : (double)(integer_at(column, row) - integer_at(column, other));
}

struct kp_column *kp_groups_stddev(const struct kp_groups *groups, const struct kp_column *column,
                                   const struct kp_column *counts)
{
    // West's weighted form of Welford's algorithm, over the differences from each group's first
    // value.
    KP_AUTO_FREE struct spread {
        size_t first;
        double count, mean, squares;
    } *spreads = kp_alloc(group_count(groups) + 1, sizeof(*spreads));
    for (size_t row = 0; row < groups->rows; row++) {
        double times = (double)occurrences(column, counts, row);
        if (times == 0)
            continue;
        struct spread *spread = &spreads[groups->of_row[row]];
        spread->first = spread->count > 0 ? spread->first : row;
        spread->count += times;
        double value = difference(column, row, spread->first), deviation = value - spread->mean;
        spread->mean += deviation * (times / spread->count);
        spread->squares += times * deviation * (value - spread->mean);
    }
    struct kp_column *result = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    for (size_t group = 0; group < group_count(groups); group++) {
        if (spreads[group].count < 2)
            push_nothing(result, column);
        else
            kp_column_push_double(result,
                                  sqrt(spreads[group].squares / (spreads[group].count - 1)));
    }
    return result;
}

static void pick_extremes(const struct kp_groups *groups, const struct kp_column *column,
                          const struct kp_column *counts, bool greatest, uint32_t *picked)
{
    KP_AUTO_FREE uint64_t *least = kp_alloc(group_count(groups) + 1, sizeof(*least));
    const struct kp_column values = *column;
    for (size_t row = 0; row < values.count; row++) {
        if (!occurrences(&values, counts, row))
            continue;
        uint32_t group = groups->of_row[row];
        uint64_t key = greatest ? ~kp_order_of(&values, row) : kp_order_of(&values, row);
        if (picked[group] == KP_NO_ROW || key < least[group]) {
            picked[group] = (uint32_t)row;
            least[group] = key;
        }
    }
}

static void pick_by_rank(const struct kp_groups *groups, const struct kp_column *column,
                         const struct kp_column *counts, double percent, uint32_t *picked)
{
    KP_AUTO_FREE uint64_t *ranks = kp_alloc(group_count(groups) + 1, sizeof(*ranks));
    size_t values = 0;
    for (size_t row = 0; row < groups->rows; row++) {
        ranks[groups->of_row[row]] += occurrences(column, counts, row);
        values += !kp_column_is_void(column, row);
    }
    // In whole millionths of a percent, or 99.9% of 1,000 values would round up to the last.
    const uint64_t whole = 100000000, share = (uint64_t)llround(percent * 1e6);
    for (size_t group = 0; group < group_count(groups); group++)
        ranks[group] =
            KP_MAX((uint64_t)(((unsigned __int128)ranks[group] * share + whole - 1) / whole), 1);

    KP_AUTO_FREE uint32_t *rows = kp_rows_in_order(groups->rows);
    kp_order_rows(column, false, rows);
    for (size_t i = 0; i < values; i++) {
        uint32_t group = groups->of_row[rows[i]];
        uint64_t times = counts ? occurrences(column, counts, rows[i]) : 1;
        if (ranks[group] && ranks[group] <= times)
            picked[group] = rows[i];
        ranks[group] -= KP_MIN(ranks[group], times);
    }
}

struct kp_column *kp_groups_percentile(const struct kp_groups *groups,
                                       const struct kp_column *column,
                                       const struct kp_column *counts, double percent)
{
    size_t count = group_count(groups);
    KP_AUTO_FREE uint32_t *picked = kp_alloc(count + 1, sizeof(*picked));
    memset(picked, 0xff, count * sizeof(*picked));
    if ((percent == 0 || percent == 100) && column->type != KP_TYPE_TEXT)
        pick_extremes(groups, column, counts, percent == 100, picked);
    else
        pick_by_rank(groups, column, counts, percent, picked);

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
