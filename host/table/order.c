#include "table/order.h"

#include "base/memory.h"
#include "base/prefetch.h"
#include "table/parts.h"

// Inlined with a constant `type`, so that each type gets loops without a switch in them.
KP_INLINED void load(enum kp_type type, void *values, const uint32_t *rows, size_t first,
                     size_t count, uint64_t *restrict orders)
{
    const struct kp_column column = {.type = type, .values = values};
    if (rows) {
        for (size_t i = 0; i < count; i++)
            orders[i] = kp_order_of(&column, rows[first + i]);
    } else if (count == KP_BLOCK_ROWS) {
        // The next block arrives while the caller works on this one.
        const size_t size = type == KP_TYPE_BOOL                            ? 1
                            : type == KP_TYPE_INT32 || type == KP_TYPE_TEXT ? 4
                                                                            : 8;
        for (size_t at = 0; at < KP_BLOCK_ROWS * size; at += KP_CACHE_LINE_BYTES)
            kp_prefetch(values, (first + count) * size + at);
        // Compilers vectorize a loop of known length.
        for (size_t i = 0; i < KP_BLOCK_ROWS; i++)
            orders[i] = kp_order_of(&column, first + i);
    } else {
        for (size_t i = 0; i < count; i++)
            orders[i] = kp_order_of(&column, first + i);
    }
}

void kp_orders_load(const struct kp_column *column, const uint32_t *rows, size_t first,
                    size_t count, uint64_t *restrict orders)
{
    enum kp_type type = column->type;
    if (type == KP_TYPE_BOOL)
        load(KP_TYPE_BOOL, column->values, rows, first, count, orders);
    else if (type == KP_TYPE_INT32)
        load(KP_TYPE_INT32, column->values, rows, first, count, orders);
    else if (type == KP_TYPE_INT64)
        load(KP_TYPE_INT64, column->values, rows, first, count, orders);
    else if (type == KP_TYPE_DOUBLE)
        load(KP_TYPE_DOUBLE, column->values, rows, first, count, orders);
    else if (type == KP_TYPE_TEXT || type == KP_TYPE_STACK)
        load(KP_TYPE_TEXT, column->values, rows, first, count, orders);
    else
        load(KP_TYPE_UINT64, column->values, rows, first, count, orders);
}

void kp_column_push_order(struct kp_column *column, uint64_t order)
{
    uint64_t flipped = order ^ UINT64_C(1) << 63;
    if (column->type == KP_TYPE_INT32)
        kp_column_push_int32(column, (int32_t)flipped);
    else if (column->type == KP_TYPE_DOUBLE)
        kp_column_push_uint64(column, order >> 63 ? flipped : ~order);
    else
        kp_column_push_uint64(column, column->type == KP_TYPE_INT64 ? flipped : order);
}

struct extent {
    uint64_t low, high;
    uint64_t varying; // the bits in which some order differs from the first row's
};

struct survey {
    const struct kp_column *column;
    struct extent extents[KP_MAX_PARTS];
};

static inline struct extent joined(struct extent a, struct extent b)
{
    return (struct extent){KP_MIN(a.low, b.low), KP_MAX(a.high, b.high), a.varying | b.varying};
}

static void survey_part(void *context, struct kp_part part)
{
    struct survey *survey = context;
    const uint64_t model = kp_order_of(survey->column, 0);
    struct extent extent = {model, model, 0};
    for (size_t first = part.first; first < part.end; first += KP_BLOCK_ROWS) {
        uint64_t orders[KP_BLOCK_ROWS];
        size_t count = kp_block_size(part, first);
        kp_orders_load(survey->column, NULL, first, count, orders);
        for (size_t i = 0; i < count; i++)
            extent = joined(extent, (struct extent){orders[i], orders[i], orders[i] ^ model});
    }
    survey->extents[part.index] = extent;
}

struct kp_order_scale kp_order_scale_of(const struct kp_column *column, size_t rows)
{
    struct survey survey = {.column = column};
    size_t parts = kp_parts_count(rows, 0);
    kp_parts_run(rows, parts, survey_part, &survey);
    struct extent all = survey.extents[0];
    for (size_t part = 1; part < parts; part++)
        all = joined(all, survey.extents[part]);
    unsigned shift = all.varying ? (unsigned)__builtin_ctzll(all.varying) : 0;
    return (struct kp_order_scale){all.low, (all.high - all.low) >> shift, shift};
}

uint32_t *kp_rows_in_order(size_t count)
{
    uint32_t *rows = kp_realloc_dense(NULL, count + 1, sizeof(*rows));
    for (size_t i = 0; i < count; i++)
        rows[i] = (uint32_t)i;
    return rows;
}
