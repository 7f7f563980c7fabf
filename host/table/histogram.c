// Each part of the rows counts in a small cache of buckets, and lists those that it evicts.
#include "table/histogram.h"

#include "table/optional.h"
#include "table/parts.h"

#include <float.h>
#include <math.h>

#define CACHE_BITS 13
#define CACHE_SLOTS (1 << CACHE_BITS)

static inline double bucket_of(double value, double step)
{
    if (step > 0) {
        // 0.3 / 0.1 falls just short of 3.
        double steps = value / step;
        // As below, but without round and floor, which are calls where a CPU may lack SSE4.1.
        if (steps >= 0 && steps < 0x1p48) {
            int64_t whole = (int64_t)steps;
            double next = (double)(whole + 1);
            return (double)(whole + (next - steps <= next * 0x1p-51)) * step;
        }
        double nearest = round(steps);
        return (fabs(steps - nearest) <= fabs(nearest) * 0x1p-51 ? nearest : floor(steps)) * step;
    }
    if (value == 0)
        return 0;
    if (value >= DBL_MIN) {
        uint64_t bits;
        memcpy(&bits, &value, sizeof(bits));
        bits &= UINT64_MAX << (DBL_MANT_DIG - 1);
        memcpy(&value, &bits, sizeof(bits));
        return value;
    }
    int exponent;
    double fraction = frexp(value, &exponent);
    return fraction == -0.5 ? value : ldexp(value > 0 ? 0.5 : -1, exponent);
}

struct bucket {
    double from;
    double count;
};

typedef KP_VEC(struct bucket) bucket_list;

struct counting {
    const struct kp_column *column;
    const struct kp_column *counts;
    double step;
    bucket_list lists[KP_MAX_PARTS];
};

// Of a block of rows. Inlined with a constant `type`, so that the usual ones get a loop without a
// switch.
KP_INLINED void load_as(enum kp_type type, struct kp_column column, size_t first, size_t count,
                        double *values)
{
    column.type = type;
    for (size_t i = 0; i < count; i++)
        values[i] = kp_column_number(&column, first + i);
}

static void load_values(const struct kp_column *column, size_t first, size_t count, double *values)
{
    if (column->type == KP_TYPE_INT64)
        load_as(KP_TYPE_INT64, *column, first, count, values);
    else if (column->type == KP_TYPE_DOUBLE)
        load_as(KP_TYPE_DOUBLE, *column, first, count, values);
    else
        load_as(column->type, *column, first, count, values);
}

// `cache` has places in `list`, whose first bucket stands for none.
static struct bucket *bucket_from(bucket_list *list, uint32_t *cache, double from)
{
    uint64_t bits;
    memcpy(&bits, &from, sizeof(bits));
    size_t slot = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS);
    if (__builtin_expect(list->items[cache[slot]].from != from, 0)) {
        // Two buckets that share a slot would otherwise evict each other in turn.
        slot ^= cache[slot] != 0;
        if (list->items[cache[slot]].from != from) {
            cache[slot] = (uint32_t)list->count;
            KP_VEC_PUSH(list, (struct bucket){from, 0});
        }
    }
    return &list->items[cache[slot]];
}

static void count_part(void *context, struct kp_part part)
{
    struct counting *counting = context;
    const struct kp_column *counts = counting->counts;
    const double step = counting->step;
    bucket_list list = {0};
    KP_VEC_PUSH(&list, (struct bucket){NAN, 0});
    KP_AUTO_FREE uint32_t *cache = kp_alloc(CACHE_SLOTS, sizeof(*cache));
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        double froms[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        load_values(counting->column, first, count, froms);
        for (size_t i = 0; i < count; i++)
            froms[i] = isfinite(froms[i]) ? bucket_of(froms[i], step) : NAN;
        for (size_t i = 0; i < count; i++) {
            if (!isnan(froms[i]))
                bucket_from(&list, cache, froms[i])->count +=
                    counts ? kp_column_number_or(counts, first + i, 0) : 1;
        }
    }
    KP_VEC_SPLICE(&list, 0, 1, 0);
    counting->lists[part.index] = list;
}

struct kp_table *kp_column_histogram(const struct kp_column *column, const struct kp_column *counts,
                                     double step)
{
    struct counting counting = {.column = column, .counts = counts, .step = step};
    size_t parts = kp_parts_count(column->count, CACHE_SLOTS);
    kp_parts_run(column->count, parts, count_part, &counting);
    struct kp_column *froms = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    struct kp_column *sizes = kp_column_new(KP_TYPE_DOUBLE, NULL);
    for (size_t part = 0; part < parts; part++) {
        KP_VEC_EACH (bucket, &counting.lists[part]) {
            kp_column_push_double(froms, bucket->from);
            kp_column_push_double(sizes, bucket->count);
        }
        KP_VEC_FREE(&counting.lists[part]);
    }
    struct kp_table *table = kp_table_new();
    kp_table_add(table, "from", froms);
    kp_table_add(table, "count", sizes);
    return table;
}
