// Each part of the rows counts in a small cache of buckets, and lists those that it evicts.
#include "table/histogram.h"

#include "base/hash.h"
#include "table/parts.h"

#include <float.h>
#include <math.h>

#define CACHE_SLOTS 8192

static inline double bucket_of(double value, double step)
{
    if (step > 0) {
        // 0.3 / 0.1 falls just short of 3.
        double steps = value / step;
        // As below, but without round and floor, which are calls where a CPU may lack SSE4.1.
        if (steps >= 0 && steps < 0x1p48) {
            double next = (double)((int64_t)steps + 1);
            return (next - steps <= next * 0x1p-51 ? next : next - 1) * step;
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

static void count_part(void *context, struct kp_part part)
{
    struct counting *counting = context;
    const struct kp_column column = *counting->column, *counts = counting->counts;
    const double step = counting->step;
    bucket_list list = {0};
    KP_VEC_RESERVE(&list, 1);
    KP_AUTO_FREE uint32_t *cache = kp_alloc(CACHE_SLOTS, sizeof(*cache)); // places in it, from 1
    for (size_t row = part.first; row < part.end; row++) {
        double value = kp_column_number(&column, row);
        if (!isfinite(value))
            continue;
        double from = bucket_of(value, step), times = counts ? kp_column_number(counts, row) : 1;
        uint64_t bits;
        memcpy(&bits, &from, sizeof(bits));
        uint32_t *place = &cache[kp_hash_u64(bits) % CACHE_SLOTS];
        if (!*place || list.items[*place - 1].from != from) {
            // Two buckets that share a slot would otherwise evict each other in turn.
            place = &cache[(size_t)(place - cache) ^ (*place != 0)];
            if (!*place || list.items[*place - 1].from != from) {
                KP_VEC_PUSH(&list, (struct bucket){from, 0});
                *place = (uint32_t)list.count;
            }
        }
        list.items[*place - 1].count += isnan(times) ? 0 : times;
    }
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
