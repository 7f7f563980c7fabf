#include "table/time.h"

#include <math.h>

#define ANY_THREAD (-INFINITY)

struct span {
    double thread;
    double from;
    double to;
};

typedef KP_VEC(struct span) span_list;

static double number_or(const struct kp_column *column, size_t row, double otherwise)
{
    double value = column ? kp_column_number(column, row) : NAN;
    return isnan(value) ? otherwise : value;
}

struct kp_column *kp_table_ends(const struct kp_table *table)
{
    const struct kp_column *times = kp_table_column(table, "time");
    const struct kp_column *durations = kp_table_column(table, "dur");
    struct kp_column *ends = kp_column_new(KP_TYPE_DOUBLE, "ns");
    kp_column_reserve(ends, table->rows);
    for (size_t row = 0; row < table->rows; row++)
        kp_column_push_double(ends,
                              number_or(times, row, -INFINITY) + number_or(durations, row, 0));
    return ends;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    return a->thread != b->thread ? KP_COMPARE(a->thread, b->thread) : KP_COMPARE(a->from, b->from);
}

// In order, and each one's `to` is the latest of its thread so far.
static span_list ordered_spans(const struct kp_table *spans)
{
    const struct kp_column *threads = kp_table_column(spans, "tid");
    const struct kp_column *times = kp_table_column(spans, "time");
    KP_AUTO_COLUMN struct kp_column *ends = kp_table_ends(spans);
    span_list list = {0};
    for (size_t row = 0; row < spans->rows; row++) {
        struct span span = {number_or(threads, row, ANY_THREAD), kp_column_number(times, row),
                            ends->doubles[row]};
        if (span.from < span.to)
            KP_VEC_PUSH(&list, span);
    }
    KP_VEC_SORT(&list, compare_spans);
    for (size_t i = 1; i < list.count; i++)
        if (list.items[i].thread == list.items[i - 1].thread)
            list.items[i].to = KP_MAX(list.items[i].to, list.items[i - 1].to);
    return list;
}

static bool is_inside(const span_list *list, double thread, double time)
{
    struct span moment = {thread, time, time};
    const struct span *span = list->items;
    size_t count = list->count;
    for (; count > 1; count -= count / 2)
        span += compare_spans(&span[count / 2], &moment) <= 0 ? count / 2 : 0;
    return count && span->thread == thread && span->from <= time && time < span->to;
}

void kp_selection_during(struct kp_selection *selection, const struct kp_table *table,
                         const struct kp_table *spans)
{
    span_list list = ordered_spans(spans);
    bool some_for_all = list.count && list.items[0].thread == ANY_THREAD;
    const struct kp_column *times = kp_table_column(table, "time");
    const struct kp_column *threads =
        kp_table_column(spans, "tid") ? kp_table_column(table, "tid") : NULL;
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++) {
        uint32_t row = selection->rows[i];
        double time = kp_column_number(times, row);
        selection->rows[kept] = row;
        kept += (some_for_all && is_inside(&list, ANY_THREAD, time)) ||
                (threads && is_inside(&list, number_or(threads, row, ANY_THREAD), time));
    }
    selection->count = kept;
    KP_VEC_FREE(&list);
}
