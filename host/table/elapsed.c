#include "table/elapsed.h"

#include "base/buffer.h"
#include "table/order.h"

#include <math.h>

struct interval {
    uint32_t group;
    double start;
    double length;
};

struct coverage {
    KP_VEC(struct interval) intervals;
    struct group {
        size_t latest; // of its intervals, from 1
        double untimed;
        bool has_rows;
    } * groups;
};

// Takes `other` into `interval` if it starts inside it or right at its end.
static bool extend(struct interval *interval, struct interval other)
{
    double offset = other.start - interval->start;
    if (other.group != interval->group || offset < 0 || offset > interval->length)
        return false;
    interval->length = fmax(interval->length, offset + other.length);
    return true;
}

// Rows mostly come in order of time, so most only extend their group's latest interval.
static void add_interval(struct coverage *coverage, struct interval interval)
{
    size_t *latest = &coverage->groups[interval.group].latest;
    if (!isfinite(interval.start) || !isfinite(interval.length) ||
        (*latest && extend(&coverage->intervals.items[*latest - 1], interval)))
        return;
    KP_VEC_PUSH(&coverage->intervals, interval);
    *latest = coverage->intervals.count;
}

// Gives their total length.
static double add_listed(struct coverage *coverage, uint32_t group, const char *list)
{
    double total = 0;
    for (char *end;; list = end) {
        struct interval interval = {.group = group, .start = strtod(list, &end)};
        if (end == list)
            return total;
        interval.length = strtod(end, &end);
        add_interval(coverage, interval);
        total += interval.length;
    }
}

static void add_row(struct coverage *coverage, uint32_t group, struct kp_timing timing, size_t row)
{
    double length = kp_column_number(timing.durations, row), timed = 0;
    double start = timing.times ? kp_column_number(timing.times, row) : NAN;
    if (timing.intervals && timing.intervals->strings &&
        !kp_column_is_missing(timing.intervals, row)) {
        timed = add_listed(coverage, group, kp_column_text(timing.intervals, row).bytes);
    } else if (isfinite(start)) {
        add_interval(coverage, (struct interval){group, start, length});
        timed = length;
    }
    coverage->groups[group].untimed += length - timed;
    coverage->groups[group].has_rows = true;
}

static int compare_intervals(const void *left, const void *right)
{
    const struct interval *a = left, *b = right;
    return a->group != b->group ? KP_COMPARE(a->group, b->group) : KP_COMPARE(a->start, b->start);
}

void kp_groups_elapsed(const struct kp_groups *groups, struct kp_timing timing,
                       struct kp_column **durations, struct kp_column **intervals)
{
    size_t count = groups->first_rows.count;
    struct coverage coverage = {.groups = kp_alloc(count + 1, sizeof(*coverage.groups))};
    KP_VEC_RESERVE(&coverage.intervals, count + 1);
    for (size_t row = 0; row < groups->rows; row++) {
        if (!kp_column_is_void(timing.durations, row))
            add_row(&coverage, groups->of_row[row], timing, row);
    }
    KP_VEC_SORT(&coverage.intervals, compare_intervals);

    *durations = kp_column_new(KP_TYPE_DOUBLE, timing.durations->unit);
    *intervals = kp_column_new_text(NULL);
    KP_AUTO_BUFFER struct kp_buffer list = {0};
    const struct interval *sorted = coverage.intervals.items;
    for (size_t group = 0, next = 0, end = coverage.intervals.count; group < count; group++) {
        double total = coverage.groups[group].untimed;
        list.size = 0;
        while (next < end && sorted[next].group == group) {
            struct interval interval = sorted[next++];
            while (next < end && extend(&interval, sorted[next]))
                next++;
            kp_buffer_printf(&list, "%s%.17g%+.17g", list.size ? " " : "", interval.start,
                             interval.length);
            total += interval.length;
        }
        kp_column_push_double(*durations, coverage.groups[group].has_rows ? total : NAN);
        kp_column_push_text(*intervals, list.size ? list.bytes : "", list.size);
    }
    KP_VEC_FREE(&coverage.intervals);
    free(coverage.groups);
}
