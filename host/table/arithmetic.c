#include "table/arithmetic.h"

#include <math.h>

static bool is_whole(const struct kp_column *column)
{
    return column->type == KP_TYPE_INT32 || column->type == KP_TYPE_INT64;
}

static int64_t whole_at(const struct kp_column *column, size_t row)
{
    return column->type == KP_TYPE_INT32 ? column->int32s[row] : column->int64s[row];
}

static struct kp_column *new_for(const struct kp_column *a, const struct kp_column *b)
{
    struct kp_column *result =
        kp_column_new(is_whole(a) && is_whole(b) ? KP_TYPE_INT64 : KP_TYPE_DOUBLE, a->unit);
    kp_column_reserve(result, a->count);
    return result;
}

struct kp_column *kp_column_plus(const struct kp_column *a, const struct kp_column *b)
{
    struct kp_column *sums = new_for(a, b);
    for (size_t row = 0; row < a->count; row++) {
        if (kp_column_is_missing(a, row) || kp_column_is_missing(b, row))
            kp_column_push_missing(sums);
        else if (sums->type == KP_TYPE_DOUBLE)
            kp_column_push_double(sums, kp_column_number(a, row) + kp_column_number(b, row));
        else
            kp_column_push_uint64(sums, (uint64_t)whole_at(a, row) + (uint64_t)whole_at(b, row));
    }
    return sums;
}

struct kp_column *kp_column_log_buckets(const struct kp_column *column, double per_octave)
{
    struct kp_column *buckets = kp_column_new(KP_TYPE_INT32, NULL);
    kp_column_reserve(buckets, column->count);
    for (size_t row = 0; row < column->count; row++) {
        double octaves = log2(fmax(kp_column_number(column, row), 1));
        kp_column_push_int32(buckets, (int32_t)fmin(per_octave * octaves, INT32_MAX));
    }
    return buckets;
}
