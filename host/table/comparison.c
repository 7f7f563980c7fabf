#include "table/comparison.h"

#include "table/optional.h"
#include "table/parts.h"

#include <math.h>

// Past this many rows, runs of one program differ more by the machine's drift than by chance.
#define LARGEST_SIZE 50000

// One key on one side.
struct share {
    double share;    // of 1
    double size;     // how many independent, equally heavy rows the whole side is worth
    double variance; // of `share`, from how the weights of the key's own rows spread
};

static struct kp_column *new_filled(enum kp_type type, const char *unit, size_t count)
{
    struct kp_column *column = kp_column_new(type, unit);
    kp_column_reserve(column, count);
    column->count = count;
    return column;
}

struct kp_column *kp_sums_of_squares(const struct kp_column *rows, const struct kp_column *weights,
                                     const struct kp_column *spreads)
{
    struct kp_column *squares = new_filled(KP_TYPE_DOUBLE, NULL, rows->count);
    for (size_t key = 0; key < rows->count; key++) {
        double count = kp_column_number_or(rows, key, 0),
               weight = kp_column_number_or(weights, key, 0);
        double spread = kp_column_number_or(spreads, key, 0);
        squares->doubles[key] =
            count > 0 ? (count - 1) * (spread * spread) + weight * weight / count : 0;
    }
    return squares;
}

static double log_choose(double n, double k)
{
    int sign;
    return lgamma_r(n + 1, &sign) - lgamma_r(k + 1, &sign) - lgamma_r(n - k + 1, &sign);
}

// Fisher's exact test: twice the chance that `hits` or more of `both` fall to the first side.
static double exact_test(double hits, double both, double size, double other_size)
{
    double tail = 0, term = exp(log_choose(size, hits) + log_choose(other_size, both - hits) -
                                log_choose(size + other_size, both));
    while (term > tail * 1e-9) {
        tail += term;
        term *= (size - hits) * (both - hits) / ((hits + 1) * (other_size - both + hits + 1));
        hits++;
    }
    return fmin(2 * tail, 1);
}

// The chance of so large a difference if nothing had changed. One above `level` may be given as 1.
static double chance_of(struct share a, struct share b, double level)
{
    if (a.size == 0 || b.size == 0 || a.share == b.share)
        return 1;
    if (a.share < b.share)
        return chance_of(b, a, level);
    // A few heavy rows can move a share far, however many light ones there are beside them.
    double by_weights = erfc((a.share - b.share) / sqrt(2 * (a.variance + b.variance)));
    if (!(by_weights <= level))
        return 1;
    double hits = a.share * a.size;
    return fmax(exact_test(hits, hits + b.share * b.size, a.size, b.size), by_weights);
}

struct comparison {
    const struct kp_comparison_side *sides;
    double totals[2], squares[2];
    double level;
    struct kp_column *shares[2], *deltas, *sizes;
    double *chances;
};

static struct share share_of(const struct comparison *comparison, size_t side, size_t key)
{
    double total = comparison->totals[side], all_squares = comparison->squares[side];
    if (!(total > 0))
        return (struct share){0};
    double share = kp_column_number_or(comparison->sides[side].weights, key, 0) / total,
           rest = 1 - share;
    double squares = kp_column_number_or(comparison->sides[side].squares, key, 0);
    return (struct share){share, fmin(total * total / all_squares, LARGEST_SIZE),
                          (squares * (rest * rest) + (all_squares - squares) * (share * share)) /
                              (total * total)};
}

static void compare_part(void *context, struct kp_part part)
{
    const struct comparison *comparison = context;
    for (size_t key = part.first; key < part.end; key++) {
        struct share a = share_of(comparison, 0, key), b = share_of(comparison, 1, key);
        double before = comparison->shares[0]->doubles[key] = 100 * a.share;
        double after = comparison->shares[1]->doubles[key] = 100 * b.share;
        comparison->deltas->doubles[key] = after - before;
        comparison->sizes->doubles[key] = fabs(after - before);
        comparison->chances[key] = chance_of(a, b, comparison->level);
    }
}

static int compare_chances(const void *a, const void *b)
{
    return KP_COMPARE(*(const double *)a, *(const double *)b);
}

// Holm's method: which of many chances are small enough that any mistake has the chance `level`.
static struct kp_column *judge(const double *chances, size_t count, double level)
{
    KP_VEC(double) candidates = {0};
    for (size_t key = 0; key < count; key++) {
        if (chances[key] <= level)
            KP_VEC_PUSH(&candidates, chances[key]);
    }
    KP_VEC_SORT(&candidates, compare_chances);
    double largest = -1;
    for (size_t rank = 0;
         rank < candidates.count && candidates.items[rank] * (double)(count - rank) <= level;
         rank++)
        largest = candidates.items[rank];
    KP_VEC_FREE(&candidates);
    struct kp_column *verdicts = new_filled(KP_TYPE_BOOL, NULL, count);
    for (size_t key = 0; key < count; key++)
        verdicts->bools[key] = chances[key] <= largest;
    return verdicts;
}

struct kp_table *kp_compare_shares(const struct kp_comparison_side sides[2], double level)
{
    size_t count = sides->weights->count;
    KP_AUTO_FREE double *chances = kp_alloc(count, sizeof(*chances));
    struct comparison comparison = {.sides = sides,
                                    .level = level,
                                    .deltas = new_filled(KP_TYPE_DOUBLE, "%", count),
                                    .sizes = new_filled(KP_TYPE_DOUBLE, "%", count),
                                    .chances = chances};
    for (size_t side = 0; side < 2; side++) {
        comparison.shares[side] = new_filled(KP_TYPE_DOUBLE, "%", count);
        for (size_t key = 0; key < count; key++) {
            comparison.totals[side] += kp_column_number_or(sides[side].weights, key, 0);
            comparison.squares[side] += kp_column_number_or(sides[side].squares, key, 0);
        }
    }
    kp_parts_run(count, kp_parts_count(count, 0), compare_part, &comparison);
    struct kp_table *table = kp_table_new();
    kp_table_add(table, "a", comparison.shares[0]);
    kp_table_add(table, "b", comparison.shares[1]);
    kp_table_add(table, "delta", comparison.deltas);
    kp_table_add(table, "delta size", comparison.sizes);
    kp_table_add(table, "significant", judge(chances, count, level));
    return table;
}
