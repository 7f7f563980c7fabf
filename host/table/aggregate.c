// Each part of the rows fills a state for every group, and the parts' states are then merged in
// their order.
#include "table/group.h"
#include "table/parts.h"
#include "table/percentile.h"

#include <math.h>

// Keeps the states of two parts out of one cache line.
#define PADDING_STATES 8

static size_t group_count(const struct kp_groups *groups)
{
    return groups->first_rows.count;
}

struct reduction {
    const struct kp_groups *groups;
    const struct kp_column *column;
    const struct kp_column *counts;
    size_t state_size;
    // `states` are zeroed, and there is one for each group.
    void (*add)(const struct reduction *reduction, struct kp_part part, void *states);
    void (*merge)(const struct reduction *reduction, void *state, const void *later);
    bool rounds; // so that the result depends on where the parts are cut
    char *states[KP_MAX_PARTS];
};

static void add_part(void *context, struct kp_part part)
{
    struct reduction *reduction = context;
    reduction->states[part.index] =
        kp_alloc_dense(group_count(reduction->groups) + PADDING_STATES, reduction->state_size);
    reduction->add(reduction, part, reduction->states[part.index]);
}

// The state of each group. The caller frees them.
static void *reduce(struct reduction reduction)
{
    size_t count = group_count(reduction.groups), size = reduction.state_size;
    size_t rows = reduction.groups->rows;
    size_t parts =
        reduction.rounds ? kp_parts_count(rows, count) : kp_parts_for_threads(rows, count);
    kp_parts_run(rows, parts, add_part, &reduction);
    for (size_t part = 1; part < parts; part++) {
        for (size_t at = 0; at < count * size; at += size)
            reduction.merge(&reduction, reduction.states[0] + at, reduction.states[part] + at);
        free(reduction.states[part]);
    }
    return reduction.states[0];
}

static void add_sizes(const struct reduction *reduction, struct kp_part part, void *states)
{
    uint32_t *sizes = states;
    const uint32_t *group_of = reduction->groups->of_row;
    for (size_t row = part.first; row < part.end; row++)
        sizes[group_of[row]]++;
}

static void merge_sizes(const struct reduction *reduction, void *size, const void *later)
{
    (void)reduction;
    *(uint32_t *)size += *(const uint32_t *)later;
}

static struct kp_column *column_of_sizes(const struct kp_groups *groups, const uint32_t *sizes)
{
    struct kp_column *column = kp_column_new(KP_TYPE_INT64, NULL);
    kp_column_reserve(column, group_count(groups));
    for (size_t group = 0; group < group_count(groups); group++)
        kp_column_push_int64(column, sizes[group]);
    return column;
}

struct kp_column *kp_groups_size(const struct kp_groups *groups)
{
    KP_AUTO_FREE uint32_t *sizes = reduce((struct reduction){
        .groups = groups, .state_size = sizeof(*sizes), .add = add_sizes, .merge = merge_sizes});
    return column_of_sizes(groups, sizes);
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

static void add_totals(const struct reduction *reduction, struct kp_part part, void *states)
{
    struct total *totals = states;
    const struct kp_column values = *reduction->column, *counts = reduction->counts;
    const uint32_t *group_of = reduction->groups->of_row;
    for (size_t row = part.first; row < part.end; row++) {
        uint64_t times = kp_occurrences(&values, counts, row);
        if (!times)
            continue;
        struct total *total = &totals[group_of[row]];
        total->count += times;
        if (values.type == KP_TYPE_DOUBLE)
            total->real += values.doubles[row] * (double)times;
        else
            add_integer(total, integer_at(&values, row), times);
    }
}

static void merge_totals(const struct reduction *reduction, void *state, const void *later_state)
{
    struct total *total = state;
    const struct total *later = later_state;
    total->count += later->count;
    if (reduction->column->type == KP_TYPE_DOUBLE)
        total->real += later->real;
    else
        add_integer(total, later->integer, 1);
}

static struct total *add_up(const struct kp_groups *groups, const struct kp_column *column,
                            const struct kp_column *counts)
{
    return reduce((struct reduction){groups, column, counts, sizeof(struct total), add_totals,
                                     merge_totals, .rounds = column->type == KP_TYPE_DOUBLE});
}

static double value_of(const struct total *total, const struct kp_column *column)
{
    return column->type == KP_TYPE_DOUBLE ? total->real : (double)total->integer;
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

static void add_plainly(const struct reduction *reduction, struct kp_part part, void *states)
{
    const struct kp_column values = *reduction->column;
    const uint32_t *group_of = reduction->groups->of_row;
    double *reals = states;
    int64_t *sums = states;
    if (values.type == KP_TYPE_DOUBLE) {
        for (size_t row = part.first; row < part.end; row++)
            reals[group_of[row]] += values.doubles[row];
    } else if (values.type == KP_TYPE_INT32) {
        for (size_t row = part.first; row < part.end; row++)
            sums[group_of[row]] += values.int32s[row];
    } else {
        const int64_t least = values.type == KP_TYPE_UINT64 ? 0 : INT64_MIN;
        for (size_t row = part.first; row < part.end; row++)
            add_checked(&sums[group_of[row]], values.int64s[row], values.int64s[row] >= least);
    }
}

static void merge_plainly(const struct reduction *reduction, void *sum, const void *later)
{
    if (reduction->column->type == KP_TYPE_DOUBLE)
        *(double *)sum += *(const double *)later;
    else
        add_checked(sum, *(const int64_t *)later, *(const int64_t *)later != OVERFLOWED);
}

// NULL unless that is so.
static struct kp_column *sum_plainly(const struct kp_groups *groups, const struct kp_column *column,
                                     const struct kp_column *counts)
{
    if (counts || column->missing || !kp_type_is_number(column->type) || groups->rows == 0)
        return NULL;
    bool is_real = column->type == KP_TYPE_DOUBLE;
    KP_AUTO_COLUMN struct kp_column *sums =
        kp_column_new(is_real ? KP_TYPE_DOUBLE : KP_TYPE_INT64, column->unit);
    free(sums->values);
    sums->values = reduce((struct reduction){groups, column, NULL, sizeof(int64_t), add_plainly,
                                             merge_plainly, .rounds = is_real});
    sums->count = sums->capacity = group_count(groups);
    for (size_t group = 0; group < sums->count; group++) {
        if (is_real ? isnan(sums->doubles[group]) : sums->int64s[group] == OVERFLOWED)
            return NULL;
    }
    return kp_column_retain(sums);
}

struct kp_column *kp_groups_sum(const struct kp_groups *groups, const struct kp_column *column,
                                const struct kp_column *counts)
{
    struct kp_column *plain = sum_plainly(groups, column, counts);
    if (plain)
        return plain;
    KP_AUTO_FREE struct total *totals = add_up(groups, column, counts);
    bool is_signed = column->type != KP_TYPE_DOUBLE, is_unsigned = is_signed;
    for (size_t group = 0; group < group_count(groups); group++) {
        is_signed &= totals[group].integer == (int64_t)totals[group].integer;
        is_unsigned &= totals[group].integer == (uint64_t)totals[group].integer;
    }
    enum kp_type type = is_signed ? KP_TYPE_INT64 : is_unsigned ? KP_TYPE_UINT64 : KP_TYPE_DOUBLE;
    struct kp_column *sums = kp_column_new(type, column->unit);
    kp_column_reserve(sums, group_count(groups));
    for (size_t group = 0; group < group_count(groups); group++) {
        if (totals[group].count == 0)
            push_nothing(sums, column);
        else if (type == KP_TYPE_DOUBLE)
            kp_column_push_double(sums, value_of(&totals[group], column));
        else
            kp_column_push_uint64(sums, (uint64_t)totals[group].integer);
    }
    return sums;
}

struct kp_column *kp_groups_mean(const struct kp_groups *groups, const struct kp_column *column,
                                 const struct kp_column *counts)
{
    struct kp_column *means = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    KP_AUTO_COLUMN struct kp_column *sums = sum_plainly(groups, column, counts);
    if (sums) {
        KP_AUTO_COLUMN struct kp_column *sizes = kp_groups_size(groups);
        for (size_t group = 0; group < sums->count; group++)
            kp_column_push_double(means,
                                  kp_column_number(sums, group) / (double)sizes->int64s[group]);
        return means;
    }
    KP_AUTO_FREE struct total *totals = add_up(groups, column, counts);
    for (size_t group = 0; group < group_count(groups); group++) {
        if (totals[group].count == 0)
            push_nothing(means, column);
        else
            kp_column_push_double(means,
                                  value_of(&totals[group], column) / (double)totals[group].count);
    }
    return means;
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
// cancels. While rows are added, `mean` and `squares` are the sums of those and of their squares.
struct spread {
    union number first;
    double count, mean, squares;
};

static inline __attribute__((always_inline)) void
add_differences(struct spread *spreads, const uint32_t *group_of, struct kp_part part,
                struct kp_column column, const struct kp_column *counts)
{
    for (size_t row = part.first; row < part.end; row++) {
        double times = (double)kp_occurrences(&column, counts, row);
        if (times == 0)
            continue;
        struct spread *spread = &spreads[group_of[row]];
        if (spread->count == 0)
            spread->first = number_at(&column, row);
        double value = difference(column.type, number_at(&column, row), spread->first);
        spread->count += times;
        spread->mean += times * value;
        spread->squares += times * value * value;
    }
}

static void add_spreads(const struct reduction *reduction, struct kp_part part, void *states)
{
    struct spread *spreads = states;
    const struct kp_column *column = reduction->column;
    const uint32_t *group_of = reduction->groups->of_row;
    // Inlined for each of the usual cases, whose loops then neither branch nor multiply.
    bool is_plain = !reduction->counts && !column->missing;
    if (is_plain && column->type == KP_TYPE_DOUBLE)
        add_differences(spreads, group_of, part,
                        (struct kp_column){.type = KP_TYPE_DOUBLE, .values = column->values}, NULL);
    else if (is_plain && column->type == KP_TYPE_INT64)
        add_differences(spreads, group_of, part,
                        (struct kp_column){.type = KP_TYPE_INT64, .values = column->values}, NULL);
    else
        add_differences(spreads, group_of, part, *column, reduction->counts);
    for (size_t group = 0; group < group_count(reduction->groups); group++) {
        struct spread *spread = &spreads[group];
        double sum = spread->mean;
        spread->mean = spread->count > 0 ? sum / spread->count : 0;
        double squares = spread->squares - spread->mean * sum;
        spread->squares = squares < 0 ? 0 : squares;
    }
}

// By the formula of Chan, Golub and LeVeque.
static void merge_spreads(const struct reduction *reduction, void *state, const void *later_state)
{
    struct spread *spread = state;
    const struct spread *later = later_state;
    if (spread->count == 0) {
        *spread = *later;
    } else if (later->count > 0) {
        double share = later->count / (spread->count + later->count);
        double distance = difference(reduction->column->type, later->first, spread->first) +
                          later->mean - spread->mean;
        spread->squares += later->squares + distance * distance * spread->count * share;
        spread->mean += distance * share;
        spread->count += later->count;
    }
}

struct kp_column *kp_groups_stddev(const struct kp_groups *groups, const struct kp_column *column,
                                   const struct kp_column *counts)
{
    KP_AUTO_FREE struct spread *spreads = reduce((struct reduction){
        groups, column, counts, sizeof(*spreads), add_spreads, merge_spreads, .rounds = true});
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
static inline void add_extremes(const struct reduction *reduction, struct kp_part part,
                                struct extreme *extremes, uint64_t flip)
{
    const struct kp_column column = *reduction->column, *counts = reduction->counts;
    const uint32_t *group_of = reduction->groups->of_row;
    bool all_count = !counts && !column.missing && column.type != KP_TYPE_DOUBLE;
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        uint64_t orders[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        kp_orders_load(&column, NULL, first, count, orders);
        for (size_t i = 0, row = first; i < count; i++, row++) {
            if (all_count || kp_occurrences(&column, counts, row))
                offer_extreme(&extremes[group_of[row]],
                              (struct extreme){orders[i] ^ flip, row + 1});
        }
    }
}

static void add_least(const struct reduction *reduction, struct kp_part part, void *states)
{
    add_extremes(reduction, part, states, 0);
}

static void add_greatest(const struct reduction *reduction, struct kp_part part, void *states)
{
    add_extremes(reduction, part, states, UINT64_MAX);
}

static void merge_extremes(const struct reduction *reduction, void *state, const void *later_state)
{
    (void)reduction;
    const struct extreme *later = later_state;
    if (later->row)
        offer_extreme(state, *later);
}

static void pick_extremes(const struct kp_groups *groups, const struct kp_column *column,
                          const struct kp_column *counts, bool greatest, uint32_t *picked)
{
    KP_AUTO_FREE struct extreme *extremes = reduce(
        (struct reduction){groups, column, counts, sizeof(*extremes),
                           greatest ? add_greatest : add_least, merge_extremes, .rounds = false});
    for (size_t group = 0; group < group_count(groups); group++)
        picked[group] = extremes[group].row ? (uint32_t)extremes[group].row - 1 : KP_NO_ROW;
}

struct kp_column *kp_groups_percentile(const struct kp_groups *groups,
                                       const struct kp_column *column,
                                       const struct kp_column *counts, double percent)
{
    bool is_extreme = (percent == 0 || percent == 100) && column->type != KP_TYPE_TEXT;
    if (!is_extreme && !counts && kp_type_is_number(column->type))
        return kp_percentiles_select(groups, column, percent);

    size_t count = group_count(groups);
    KP_AUTO_FREE uint32_t *picked = kp_alloc(count, sizeof(*picked));
    if (is_extreme)
        pick_extremes(groups, column, counts, percent == 100, picked);
    else
        kp_percentiles_pick(groups, column, counts, percent, picked);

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
    KP_AUTO_FREE uint32_t *counts = kp_alloc(group_count(groups), sizeof(*counts));
    KP_VEC_EACH (row, &values.first_rows)
        counts[groups->of_row[*row]] += !kp_column_is_void(column, *row);
    return column_of_sizes(groups, counts);
}
