#include "table/filter.h"

#include "table/order.h"

#include <math.h>

static int compare_ranges(const void *a, const void *b)
{
    return KP_COMPARE(((const struct kp_range *)a)->low, ((const struct kp_range *)b)->low);
}

static bool in_ranges(const struct kp_condition *condition, uint64_t key)
{
    const struct kp_range *range = condition->ranges.items;
    size_t count = condition->ranges.count;
    for (; count > 1; count -= count / 2)
        range += range[count / 2].low <= key ? count / 2 : 0;
    return count && range->low <= key && key <= range->high;
}

enum verdict {
    UNASKED,
    ACCEPTED,
    DECLINED
};

static bool passes(const struct kp_column *column, uint32_t row,
                   const struct kp_condition *condition, uint8_t *verdicts)
{
    if (kp_column_is_void(column, row))
        return false;
    if (!verdicts)
        return in_ranges(condition, condition->as_doubles
                                        ? kp_order_of_double(kp_column_number(column, row))
                                        : kp_order_of(column, row));
    uint8_t *verdict = &verdicts[column->ids[row]];
    if (*verdict == UNASKED)
        *verdict = condition->accepts(kp_column_text(column, row), condition->context) ? ACCEPTED
                                                                                       : DECLINED;
    return *verdict == ACCEPTED;
}

void kp_selection_narrow(struct kp_selection *selection, const struct kp_column *column,
                         struct kp_condition *condition)
{
    KP_AUTO_FREE uint8_t *verdicts =
        column->strings ? kp_alloc(kp_strings_count(column->strings), 1) : NULL;
    KP_VEC_SORT(&condition->ranges, compare_ranges);
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++) {
        uint32_t row = selection->rows[i];
        selection->rows[kept] = row;
        kept += passes(column, row, condition, verdicts) != condition->negated;
    }
    selection->count = kept;
}

static double bucket_of(double value, double step)
{
    if (step > 0) {
        // 0.3 / 0.1 falls just short of 3.
        double steps = value / step, nearest = round(steps);
        return (fabs(steps - nearest) <= fabs(nearest) * 0x1p-51 ? nearest : floor(steps)) * step;
    }
    if (value == 0)
        return 0;
    int exponent;
    double fraction = frexp(value, &exponent);
    return fraction == -0.5 ? value : ldexp(value > 0 ? 0.5 : -1, exponent);
}

struct kp_column *kp_column_buckets(const struct kp_column *column, double step)
{
    struct kp_column *buckets = kp_column_new(KP_TYPE_DOUBLE, column->unit);
    kp_column_reserve(buckets, column->count);
    for (size_t row = 0; row < column->count; row++) {
        double value = kp_column_number(column, row);
        if (isfinite(value))
            kp_column_push_double(buckets, bucket_of(value, step));
        else
            kp_column_push_missing(buckets);
    }
    return buckets;
}
