#include "table/filter.h"

#include "table/order.h"
#include "table/packed.h"
#include "table/parts.h"

#include <stdatomic.h>

void kp_selection_list(struct kp_selection *selection)
{
    if (!selection->rows)
        selection->rows = kp_rows_in_order(selection->count);
}

void kp_selection_free(struct kp_selection *selection)
{
    free(selection->rows);
}

// A row passes if its order lies in one of `ranges`, or if there are `verdicts`, if that of its
// order is true. `column` then holds ids.
struct narrowing {
    struct kp_selection from;
    struct kp_column column;
    const struct kp_range *ranges;
    size_t range_count;
    const bool *verdicts;
    bool negated;
    uint32_t *kept; // each part's start where the part does
    size_t kept_counts[KP_MAX_PARTS];
};

static inline bool in_ranges(const struct kp_range *range, size_t count, uint64_t order)
{
    for (; count > 1; count -= count / 2)
        range += range[count / 2].low <= order ? count / 2 : 0;
    return count && order - range->low <= range->high - range->low;
}

// Replaces each order with whether it passes.
static void judge(const struct narrowing *narrowing, uint64_t *orders, size_t count)
{
    const struct kp_range *ranges = narrowing->ranges;
    size_t range_count = narrowing->range_count;
    const bool *verdicts = narrowing->verdicts;
    if (verdicts) {
        for (size_t i = 0; i < count; i++)
            orders[i] = verdicts[orders[i]];
    } else if (range_count == 1) {
        const struct kp_range only = *ranges;
        for (size_t i = 0; i < count; i++)
            orders[i] = in_ranges(&only, 1, orders[i]);
    } else {
        for (size_t i = 0; i < count; i++)
            orders[i] = in_ranges(ranges, range_count, orders[i]);
    }
}

// Ids that are never missing, as codes are, need none of the steps between.
static void narrow_ids(void *context, struct kp_part part)
{
    struct narrowing *narrowing = context;
    const uint32_t *rows = narrowing->from.rows, *ids = narrowing->column.ids;
    const bool *verdicts = narrowing->verdicts, negated = narrowing->negated;
    uint32_t *kept = narrowing->kept + part.first, *next = kept;
    for (size_t i = part.first; i < part.end; i++) {
        uint32_t row = rows ? rows[i] : (uint32_t)i;
        *next = row;
        next += verdicts[ids[row]] != negated;
    }
    narrowing->kept_counts[part.index] = (size_t)(next - kept);
}

static void narrow_part(void *context, struct kp_part part)
{
    struct narrowing *narrowing = context;
    const uint32_t *rows = narrowing->from.rows;
    const uint8_t *missing = narrowing->column.missing;
    const uint64_t negated = narrowing->negated;
    uint32_t *kept = narrowing->kept + part.first, *next = kept;
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        uint64_t passes[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        kp_orders_load(&narrowing->column, rows, first, count, passes);
        judge(narrowing, passes, count);
        for (size_t i = 0; missing && i < count; i++)
            passes[i] &= !missing[rows ? rows[first + i] : first + i];
        for (size_t i = 0; i < count; i++) {
            *next = rows ? rows[first + i] : (uint32_t)(first + i);
            next += passes[i] ^ negated;
        }
    }
    narrowing->kept_counts[part.index] = (size_t)(next - kept);
}

static void narrow(struct kp_selection *selection, struct narrowing narrowing)
{
    size_t count = selection->count, parts = kp_parts_for_threads(count, 0);
    narrowing.from = *selection;
    if (!selection->rows)
        selection->rows = kp_realloc_dense(NULL, count, sizeof(*selection->rows));
    narrowing.kept = selection->rows;
    kp_parts_run(count, parts,
                 narrowing.verdicts && !narrowing.column.missing ? narrow_ids : narrow_part,
                 &narrowing);
    selection->count = narrowing.kept_counts[0];
    for (size_t part = 1; part < parts; part++) {
        memmove(selection->rows + selection->count,
                selection->rows + kp_part_at(count, parts, part).first,
                narrowing.kept_counts[part] * sizeof(*selection->rows));
        selection->count += narrowing.kept_counts[part];
    }
}

// The order, as a double, of what has the order `order` in a column of integers.
static uint64_t order_as_double(enum kp_type type, uint64_t order)
{
    bool is_signed = type == KP_TYPE_INT32 || type == KP_TYPE_INT64;
    return kp_order_of_double(is_signed ? (double)(int64_t)kp_order_of_int64((int64_t)order)
                                        : (double)order);
}

// The least order of an integer that is `bound` or more as a double. False if there is none.
static bool least_reaching(enum kp_type type, uint64_t bound, uint64_t *order)
{
    *order = UINT64_MAX;
    for (uint64_t bit = UINT64_C(1) << 63; bit; bit >>= 1)
        *order ^= order_as_double(type, *order ^ bit) >= bound ? bit : 0;
    return order_as_double(type, *order) >= bound;
}

// Turns a range of doubles into that of the integers which round into it. False if there are none.
static bool to_integers(enum kp_type type, struct kp_range *range)
{
    uint64_t beyond;
    bool is_bounded = least_reaching(type, range->high + 1, &beyond);
    range->high = is_bounded ? beyond - 1 : UINT64_MAX;
    return least_reaching(type, range->low, &range->low) && (!is_bounded || beyond > 0);
}

static int compare_ranges(const void *a, const void *b)
{
    return KP_COMPARE(((const struct kp_range *)a)->low, ((const struct kp_range *)b)->low);
}

// No range reaches the order of NaN.
static void narrow_numbers(struct kp_selection *selection, const struct kp_column *column,
                           const struct kp_condition *condition)
{
    KP_AUTO_FREE struct kp_range *ranges = kp_alloc(condition->ranges.count, sizeof(*ranges));
    size_t count = 0;
    bool converts = condition->as_doubles && column->type != KP_TYPE_DOUBLE;
    KP_VEC_EACH (given, &condition->ranges) {
        struct kp_range range = *given;
        if ((!converts || to_integers(column->type, &range)) && range.low <= range.high)
            ranges[count++] = range;
    }
    qsort(ranges, count, sizeof(*ranges), compare_ranges);
    narrow(selection, (struct narrowing){.column = *column,
                                         .ranges = ranges,
                                         .range_count = count,
                                         .negated = condition->negated});
}

struct marking {
    const uint32_t *rows;
    const struct kp_column *column;
    atomic_bool *is_used;
};

static void mark_part(void *context, struct kp_part part)
{
    const struct marking marking = *(struct marking *)context;
    const struct kp_column column = *marking.column;
    for (size_t i = part.first; i < part.end; i++) {
        size_t row = marking.rows ? marking.rows[i] : i;
        atomic_bool *is_used = &marking.is_used[column.ids[row]];
        if (!atomic_load_explicit(is_used, memory_order_relaxed) &&
            !kp_column_is_missing(&column, row))
            atomic_store_explicit(is_used, true, memory_order_relaxed);
    }
}

// Sets the verdicts of the strings that the selected rows have.
static void ask_about_strings(const struct kp_selection *selection, const struct kp_column *column,
                              const struct kp_condition *condition, bool *verdicts)
{
    uint32_t count = kp_strings_count(column->strings);
    KP_AUTO_FREE atomic_bool *is_used = kp_alloc(count, sizeof(*is_used));
    kp_parts_run(selection->count, kp_parts_count(selection->count, 0), mark_part,
                 &(struct marking){selection->rows, column, is_used});
    for (uint32_t id = 0; id < count; id++)
        verdicts[id] = atomic_load_explicit(&is_used[id], memory_order_relaxed) &&
                       condition->accepts(kp_strings_get(column->strings, id), condition->context);
}

static void narrow_strings(struct kp_selection *selection, const struct kp_column *column,
                           const struct kp_condition *condition)
{
    KP_AUTO_FREE bool *verdicts = kp_alloc(kp_strings_count(column->strings), sizeof(*verdicts));
    if (condition->accepts)
        ask_about_strings(selection, column, condition, verdicts);
    KP_VEC_EACH (text, &condition->texts) {
        uint32_t id;
        if (kp_strings_find(column->strings, *text, &id))
            verdicts[id] = true;
    }
    narrow(selection, (struct narrowing){
                          .column = *column, .verdicts = verdicts, .negated = condition->negated});
}

// Judges the few values that the codes stand for, and the rows by their codes.
static void narrow_coded(struct kp_selection *selection, struct kp_packing packing,
                         const struct kp_condition *condition)
{
    // A condition's function may unpack the column.
    KP_AUTO_COLUMN struct kp_column *values = kp_column_retain(packing.values);
    KP_AUTO_COLUMN struct kp_column *codes = kp_column_retain(packing.source);
    KP_CLEANUP(kp_selection_free) struct kp_selection passing = {.count = values->count};
    kp_selection_narrow(&passing, values, condition);
    KP_AUTO_FREE bool *verdicts = kp_alloc(values->count, sizeof(*verdicts));
    for (size_t i = 0; i < passing.count; i++)
        verdicts[passing.rows[i]] = true;
    narrow(selection, (struct narrowing){.column = {.type = KP_TYPE_TEXT, .ids = codes->ids},
                                         .verdicts = verdicts});
}

void kp_selection_narrow(struct kp_selection *selection, struct kp_column *column,
                         const struct kp_condition *condition)
{
    if (column->packing.values)
        narrow_coded(selection, column->packing, condition);
    else if (kp_column_unpack(column)->strings)
        narrow_strings(selection, column, condition);
    else
        narrow_numbers(selection, column, condition);
}
