// Standard deviations of groups.
#include "table/adding.h"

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
               : (union number){.natural = (uint64_t)kp_integer_at(column, row)};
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

KP_INLINED void add_differences(struct kp_column column, const struct kp_column *counts,
                                struct kp_part rows, const uint32_t *groups, void *states)
{
    for (size_t row = rows.first; row < rows.end; row++) {
        kp_expect_next_block(&column, row);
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
    kp_add_by_case(add_differences, reduction, rows, groups, states);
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
            kp_push_nothing(result, reduction->column);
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
