// The reductions, and the other aggregates of groups.
#include "table/percentile.h"
#include "table/reduction.h"

#include <math.h>

// Keeps the states of two parts out of one cache line.
#define PADDING_STATES 8

#define INLINED static inline __attribute__((always_inline))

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
        kp_alloc_dense(group_count(reducing->groups) + PADDING_STATES, reducer->state_size);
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

static void push_nothing(struct kp_column *result, const struct kp_column *source)
{
    if (source->type == KP_TYPE_DOUBLE)
        kp_column_push_double(result, NAN);
    else
        kp_column_push_missing(result);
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

// Between two blocks the groups are numbered, which is time enough to fetch the next one's values.
INLINED void expect_next_block(const struct kp_column *column, size_t row)
{
    size_t size = column->type == KP_TYPE_BOOL ? 1 : column->type == KP_TYPE_INT32 ? 4 : 8;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the end
    __builtin_prefetch((void *)((uintptr_t)column->values + (row + KP_BLOCK_ROWS) * size));
}

typedef void adder(struct kp_column column, const struct kp_column *counts, struct kp_part rows,
                   const uint32_t *groups, void *states);

// Inlines `add` for each of the usual cases, whose loops then neither branch nor multiply.
INLINED void add_by_case(adder *add, const struct kp_reduction *reduction, struct kp_part rows,
                         const uint32_t *groups, void *states)
{
    const struct kp_column *column = reduction->column;
    bool is_plain = !reduction->counts && !column->missing;
    if (is_plain && column->type == KP_TYPE_DOUBLE)
        add((struct kp_column){.type = KP_TYPE_DOUBLE, .values = column->values}, NULL, rows,
            groups, states);
    else if (is_plain && column->type == KP_TYPE_INT64)
        add((struct kp_column){.type = KP_TYPE_INT64, .values = column->values}, NULL, rows, groups,
            states);
    else if (is_plain && column->type == KP_TYPE_INT32)
        add((struct kp_column){.type = KP_TYPE_INT32, .values = column->values}, NULL, rows, groups,
            states);
    else
        add(*column, reduction->counts, rows, groups, states);
}

INLINED void add_values(struct kp_column column, const struct kp_column *counts,
                        struct kp_part rows, const uint32_t *groups, void *states)
{
    for (size_t row = rows.first; row < rows.end; row++) {
        expect_next_block(&column, row);
        uint64_t times = kp_occurrences(&column, counts, row);
        if (!times)
            continue;
        struct total *total = (struct total *)states + groups[row - rows.first];
        total->count += times;
        if (column.type == KP_TYPE_DOUBLE)
            total->real += column.doubles[row] * (double)times;
        else
            add_integer(total, integer_at(&column, row), times);
    }
}

static void add_totals(const struct kp_reduction *reduction, struct kp_part rows,
                       const uint32_t *groups, void *states)
{
    add_by_case(add_values, reduction, rows, groups, states);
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
            push_nothing(sums, column);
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
            push_nothing(means, column);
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

INLINED void add_each(struct kp_column values, struct kp_part rows, const uint32_t *groups,
                      void *states)
{
    double *reals = states;
    int64_t *sums = states;
#pragma GCC unroll 4
    for (size_t row = rows.first; row < rows.end; row++) {
        uint32_t group = groups[row - rows.first];
        expect_next_block(&values, row);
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

// By the type of its column.
union number {
    double real;
    int64_t integer;
    uint64_t natural;
};

static inline union number number_at(const struct kp_column *column, size_t row)
{
    return column->type == KP_TYPE_DOUBLE
               ? (union number){.real = column->doubles[row]}
               : (union number){.natural = (uint64_t)integer_at(column, row)};
}

// Integers are subtracted before they are rounded, or large ones such as times would lose their
// spread.
static inline double difference(enum kp_type type, union number a, union number b)
{
    if (type == KP_TYPE_DOUBLE)
        return a.real - b.real;
    int64_t small;
    if (type == KP_TYPE_UINT64 ? !__builtin_sub_overflow(a.natural, b.natural, &small)
                               : !__builtin_sub_overflow(a.integer, b.integer, &small))
        return (double)small;
    return type == KP_TYPE_UINT64 ? (double)a.natural - (double)b.natural
                                  : (double)a.integer - (double)b.integer;
}

// Of the differences from the group's first value, which is near enough to the rest that little
// cancels.
struct spread {
    union number first;
    double count, sum, squares;
};

INLINED void add_differences(struct kp_column column, const struct kp_column *counts,
                             struct kp_part rows, const uint32_t *groups, void *states)
{
    for (size_t row = rows.first; row < rows.end; row++) {
        expect_next_block(&column, row);
        double times = (double)kp_occurrences(&column, counts, row);
        if (times == 0)
            continue;
        struct spread *spread = (struct spread *)states + groups[row - rows.first];
        if (spread->count == 0)
            spread->first = number_at(&column, row);
        double value = difference(column.type, number_at(&column, row), spread->first);
        spread->count += times;
        spread->sum += times * value;
        spread->squares += times * value * value;
    }
}

static void add_spreads(const struct kp_reduction *reduction, struct kp_part rows,
                        const uint32_t *groups, void *states)
{
    add_by_case(add_differences, reduction, rows, groups, states);
}

// The sum of the squares of the differences from its mean.
static double deviance_of(const struct spread *spread)
{
    double deviance = spread->squares - spread->sum / spread->count * spread->sum;
    return deviance < 0 ? 0 : deviance;
}

// The later one's differences are moved to this one's `first`.
static void merge_spreads(const struct kp_reduction *reduction, void *state,
                          const void *later_state)
{
    struct spread *spread = state;
    const struct spread *later = later_state;
    if (spread->count == 0) {
        *spread = *later;
    } else if (later->count > 0) {
        double mean = difference(reduction->column->type, later->first, spread->first) +
                      later->sum / later->count;
        spread->count += later->count;
        spread->sum += later->count * mean;
        spread->squares += deviance_of(later) + later->count * mean * mean;
    }
}

static struct kp_column *finish_spreads(const struct kp_reduction *reduction, void *states,
                                        size_t count)
{
    KP_AUTO_FREE struct spread *spreads = states;
    struct kp_column *result = kp_column_new(KP_TYPE_DOUBLE, reduction->column->unit);
    for (const struct spread *spread = spreads; spread < spreads + count; spread++) {
        if (spread->count < 2)
            push_nothing(result, reduction->column);
        else
            kp_column_push_double(result, sqrt(deviance_of(spread) / (spread->count - 1)));
    }
    return result;
}

struct kp_reduction kp_reduction_stddev(const struct kp_column *column,
                                        const struct kp_column *counts)
{
    static const struct kp_reducer STDDEV = {sizeof(struct spread), add_spreads, merge_spreads,
                                             finish_spreads};
    return (struct kp_reduction){&STDDEV, column, counts, .rounds = true};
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
