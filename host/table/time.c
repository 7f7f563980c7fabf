#include "table/time.h"

#include "table/optional.h"

#include <math.h>

#define ANY_THREAD (-INFINITY)

#define NO_PROCESS 0

// What runs a span: a thread, which has NO_PROCESS, or a goroutine of a process.
struct runner {
    double process;
    double id;
};

struct span {
    struct runner runner;
    double from;
    double to;
};

typedef KP_VEC(struct span) span_list;

struct kp_column *kp_table_ends(const struct kp_table *table)
{
    const struct kp_column *times = kp_table_column(table, "time");
    const struct kp_column *durations = kp_table_column(table, "dur");
    struct kp_column *ends = kp_column_new(KP_TYPE_DOUBLE, "ns");
    kp_column_reserve(ends, table->rows);
    for (size_t row = 0; row < table->rows; row++)
        kp_column_push_double(ends, kp_column_number_or(times, row, -INFINITY) +
                                        kp_column_number_or(durations, row, 0));
    return ends;
}

// The columns that say what runs a row. Each may be NULL.
struct runners {
    const struct kp_column *threads;
    const struct kp_column *goroutines;
    const struct kp_column *processes;
};

// Those of `table` that `other` has too.
static struct runners shared_runners(const struct kp_table *table, const struct kp_table *other)
{
    return (struct runners){
        kp_table_column(other, "tid") ? kp_table_column(table, "tid") : NULL,
        kp_table_column(other, "goroutine") ? kp_table_column(table, "goroutine") : NULL,
        kp_table_column(other, "pid") ? kp_table_column(table, "pid") : NULL,
    };
}

static struct runner thread_of(const struct runners *runners, size_t row)
{
    return (struct runner){NO_PROCESS, kp_column_number_or(runners->threads, row, ANY_THREAD)};
}

// False if the row has none.
static bool goroutine_of(const struct runners *runners, size_t row, struct runner *goroutine)
{
    double id = kp_column_number_or(runners->goroutines, row, NAN);
    if (!isnan(id))
        *goroutine = (struct runner){kp_column_number_or(runners->processes, row, INFINITY), id};
    return !isnan(id);
}

static bool is_same(struct runner a, struct runner b)
{
    return a.id == b.id && a.process == b.process;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->runner.id != b->runner.id)
        return KP_COMPARE(a->runner.id, b->runner.id);
    if (a->runner.process != b->runner.process)
        return KP_COMPARE(a->runner.process, b->runner.process);
    return KP_COMPARE(a->from, b->from);
}

// In order, and each one's `to` is the latest of its runner so far.
static span_list ordered_spans(const struct kp_table *spans, struct runners runners)
{
    const struct kp_column *times = kp_table_column(spans, "time");
    KP_AUTO_COLUMN struct kp_column *ends = kp_table_ends(spans);
    span_list list = {0};
    for (size_t row = 0; row < spans->rows; row++) {
        struct span span = {thread_of(&runners, row), kp_column_number(times, row),
                            ends->doubles[row]};
        goroutine_of(&runners, row, &span.runner);
        if (span.from < span.to)
            KP_VEC_PUSH(&list, span);
    }
    KP_VEC_SORT(&list, compare_spans);
    for (size_t i = 1; i < list.count; i++)
        if (is_same(list.items[i].runner, list.items[i - 1].runner))
            list.items[i].to = KP_MAX(list.items[i].to, list.items[i - 1].to);
    return list;
}

static bool is_inside(const span_list *list, struct runner runner, double time)
{
    struct span moment = {runner, time, time};
    const struct span *span = list->items;
    size_t count = list->count;
    for (; count > 1; count -= count / 2)
        span += compare_spans(&span[count / 2], &moment) <= 0 ? count / 2 : 0;
    return count && is_same(span->runner, runner) && span->from <= time && time < span->to;
}

void kp_selection_during(struct kp_selection *selection, const struct kp_table *table,
                         const struct kp_table *spans)
{
    span_list list = ordered_spans(spans, shared_runners(spans, table));
    bool some_for_all = list.count && list.items[0].runner.id == ANY_THREAD;
    const struct kp_column *times = kp_table_column(table, "time");
    struct runners runners = shared_runners(table, spans);
    struct runner any = {NO_PROCESS, ANY_THREAD}, goroutine;
    size_t kept = 0;
    for (size_t i = 0; i < selection->count; i++) {
        uint32_t row = selection->rows[i];
        double time = kp_column_number(times, row);
        selection->rows[kept] = row;
        kept += (some_for_all && is_inside(&list, any, time)) ||
                (runners.threads && is_inside(&list, thread_of(&runners, row), time)) ||
                (goroutine_of(&runners, row, &goroutine) && is_inside(&list, goroutine, time));
    }
    selection->count = kept;
    KP_VEC_FREE(&list);
}
