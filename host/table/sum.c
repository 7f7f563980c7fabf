// Sums and means of groups.
#include "table/adding.h"

struct total {
    union {
        __int128 integer;
        double real;
    };
    uint64_t count;
} __attribute__((packed, aligned(8)));

static inline void add_integer(struct total *total, __int128 value, uint64_t times)
{
    total->integer =
        (__int128)((unsigned __int128)total->integer + (unsigned __int128)value * times);
}

KP_INLINED void add_values(struct kp_column column, const struct kp_column *counts,
                           struct kp_part rows, const uint32_t *groups, void *states)
{
    for (size_t row = rows.first; row < rows.end; row++) {
        kp_expect_next_block(&column, row);
        uint64_t times = kp_occurrences(&column, counts, row);
        if (!times)
            continue;
        struct total *total = (struct total *)states + groups[row - rows.first];
        total->count += times;
        if (column.type == KP_TYPE_DOUBLE)
            total->real += column.doubles[row] * (double)times;
        else
            add_integer(total, kp_integer_at(&column, row), times);
    }
}

static void add_totals(const struct kp_reduction *reduction, struct kp_part rows,
                       const uint32_t *groups, void *states)
{
    kp_add_by_case(add_values, reduction, rows, groups, states);
}

static void merge_totals(const struct kp_reduction *reduction, void *state, const void *later_state)
{
    struct total *total = state;
    const struct total *later = later_state;
    total->count += later->count;
    if (reduction->column->type == KP_TYPE_DOUBLE)
        total->real += later->real;
    else
        add_integer(total, later->integer, 1);
}

static double value_of(const struct total *total, const struct kp_column *column)
{
    return column->type == KP_TYPE_DOUBLE ? total->real : (double)total->integer;
}

static struct kp_column *finish_totals(const struct kp_reduction *reduction, void *states,
                                       size_t count)
{
    KP_AUTO_FREE struct total *totals = states;
    const struct kp_column *column = reduction->column;
    bool is_signed = column->type != KP_TYPE_DOUBLE, is_unsigned = is_signed;
    for (size_t group = 0; group < count; group++) {
        is_signed &= totals[group].integer == (int64_t)totals[group].integer;
        is_unsigned &= totals[group].integer == (uint64_t)totals[group].integer;
    }
    enum kp_type type = is_signed ? KP_TYPE_INT64 : is_unsigned ? KP_TYPE_UINT64 : KP_TYPE_DOUBLE;
    struct kp_column *sums = kp_column_new(type, column->unit);
    kp_column_reserve(sums, count);
    for (size_t group = 0; group < count; group++) {
        if (totals[group].count == 0)
            kp_push_nothing(sums, column);
        else if (type == KP_TYPE_DOUBLE)
            kp_column_push_double(sums, value_of(&totals[group], column));
        else
            kp_column_push_uint64(sums, (uint64_t)totals[group].integer);
    }
    return sums;
}

static struct kp_column *finish_means(const struct kp_reduction *reduction, void *states,
                                      size_t count)
{
    KP_AUTO_FREE struct total *totals = states;
    const struct kp_column *column = reduction->column;
    struct kp_column *means = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    kp_column_reserve(means, count);
    for (size_t group = 0; group < count; group++) {
        if (totals[group].count == 0)
            kp_push_nothing(means, column);
        else
            kp_column_push_double(means,
                                  value_of(&totals[group], column) / (double)totals[group].count);
    }
    return means;
}

struct kp_reduction kp_reduction_mean(const struct kp_column *column,
                                      const struct kp_column *counts)
{
    static const struct kp_reducer MEAN = {sizeof(struct total), add_totals, merge_totals,
                                           finish_means};
    return (struct kp_reduction){&MEAN, column, counts, .rounds = column->type == KP_TYPE_DOUBLE};
}

// Most sums are of values that count once each, and stay within 64 bits. They need no more state
// than the result. An integer sum that leaves that range sticks at OVERFLOWED, as a real one does
// at NaN.
#define OVERFLOWED INT64_MIN

static inline void add_checked(int64_t *sum, int64_t value, bool is_valid)
{
    int64_t result;
    if (__builtin_expect(
            !is_valid || *sum == OVERFLOWED || __builtin_add_overflow(*sum, value, &result), 0))
        result = OVERFLOWED;
    *sum = result;
}

KP_INLINED void add_each(struct kp_column values, struct kp_part rows, const uint32_t *groups,
                         void *states)
{
    double *reals = states;
    int64_t *sums = states;
#pragma GCC unroll 4
    for (size_t row = rows.first; row < rows.end; row++) {
        uint32_t group = groups[row - rows.first];
        kp_expect_next_block(&values, row);
        if (values.type == KP_TYPE_DOUBLE)
            reals[group] += values.doubles[row];
        else if (values.type == KP_TYPE_INT32)
            sums[group] += values.int32s[row];
        else
            add_checked(&sums[group], values.int64s[row],
                        values.type == KP_TYPE_INT64 || values.int64s[row] >= 0);
    }
}

static void add_plainly(const struct kp_reduction *reduction, struct kp_part rows,
                        const uint32_t *groups, void *states)
{
    enum kp_type type = reduction->column->type;
    void *values = reduction->column->values;
    if (type == KP_TYPE_DOUBLE)
        add_each((struct kp_column){KP_TYPE_DOUBLE, .values = values}, rows, groups, states);
    else if (type == KP_TYPE_INT32)
        add_each((struct kp_column){KP_TYPE_INT32, .values = values}, rows, groups, states);
    else if (type == KP_TYPE_INT64)
        add_each((struct kp_column){KP_TYPE_INT64, .values = values}, rows, groups, states);
    else
        add_each((struct kp_column){KP_TYPE_UINT64, .values = values}, rows, groups, states);
}

static void merge_plainly(const struct kp_reduction *reduction, void *sum, const void *later)
{
    if (reduction->column->type == KP_TYPE_DOUBLE)
        *(double *)sum += *(const double *)later;
    else
        add_checked(sum, *(const int64_t *)later, *(const int64_t *)later != OVERFLOWED);
}

static struct kp_column *finish_plainly(const struct kp_reduction *reduction, void *states,
                                        size_t count)
{
    bool is_real = reduction->column->type == KP_TYPE_DOUBLE;
    KP_AUTO_COLUMN struct kp_column *sums =
        kp_column_new(is_real ? KP_TYPE_DOUBLE : KP_TYPE_INT64, reduction->column->unit);
    free(sums->values);
    sums->values = kp_realloc(states, count, sizeof(int64_t));
    sums->count = sums->capacity = count;
    for (size_t group = 0; group < count; group++) {
        if (is_real ? isnan(sums->doubles[group]) : sums->int64s[group] == OVERFLOWED)
            return NULL;
    }
    return kp_column_retain(sums);
}

static const struct kp_reducer SUM = {sizeof(struct total), add_totals, merge_totals,
                                      finish_totals};

struct kp_reduction kp_reduction_sum(const struct kp_column *column, const struct kp_column *counts)
{
    static const struct kp_reducer PLAIN_SUM = {sizeof(int64_t), add_plainly, merge_plainly,
                                                finish_plainly};
    bool is_plain =
        !counts && !column->missing && kp_type_is_number(column->type) && column->count > 0;
    return (struct kp_reduction){is_plain ? &PLAIN_SUM : &SUM, column, counts,
                                 .rounds = column->type == KP_TYPE_DOUBLE};
}

struct kp_column *kp_groups_sum(const struct kp_groups *groups, const struct kp_column *column,
                                const struct kp_column *counts)
{
    struct kp_reduction sum = kp_reduction_sum(column, counts);
    struct kp_column *sums = kp_groups_reduce(groups, sum);
    sum.reducer = &SUM;
    return sums ? sums : kp_groups_reduce(groups, sum);
}
