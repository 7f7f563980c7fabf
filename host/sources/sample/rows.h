// Turns the samples of some events into the rows of a table, wherever they come from.
#pragma once

#include "collect/source.h"
#include "perf/parse.h"
#include "resolve/resolver.h"
#include "resolve/truncations.h"
#include "table/table.h"

// An event that is read at each sample.
struct kp_rows_counter {
    const char *column;
    const char *unit; // may be NULL
    double scale;
};

struct kp_rows_plan {
    const char *event;
    const struct perf_event_attr *attr; // its sample_type decides the columns
    const char *tracepoint_format;      // or NULL
    const struct kp_rows_counter *counters;
    size_t counter_count;
    bool with_stack; // even if that is only the sampled address
};

struct kp_rows;
struct kp_rows_event;

struct kp_rows_totals {
    uint64_t rows;
    struct kp_truncations truncations;
};

// It has the columns that every sample has; but without `has_threads` it never has `cpu`, `pid`,
// `tid` or `comm`.
struct kp_rows *kp_rows_new(bool has_threads);
void kp_rows_free(struct kp_rows *rows);

// Adds the columns of one more event, which are missing in the rows of the others. `rows` owns the
// result, and copies what it needs of `plan`.
struct kp_rows_event *kp_rows_add_event(struct kp_rows *rows, const struct kp_rows_plan *plan,
                                        struct kp_error *err);

// How much of a sample's stack a row has.
enum kp_kept_frames {
    KP_FRAMES_ALL,
    KP_FRAMES_NONE,   // there is no column of stacks, unless there already was
    KP_FRAMES_SCRIPT, // as kp_resolver_script_frame gives it
};

// It holds for the rows that are added from now on.
void kp_rows_keep_frames(struct kp_rows *rows, enum kp_kept_frames kept);

// Lets its stacks and names grow to that size before a new generation begins.
void kp_rows_allow(struct kp_rows *rows, size_t bytes);

// Makes room for so many more rows.
void kp_rows_expect(struct kp_rows *rows, size_t count);

// `changes` has a number for each of the event's counters.
void kp_rows_add(struct kp_rows *rows, struct kp_rows_event *event, struct kp_resolver *resolver,
                 const struct kp_sample *sample, const struct kp_thread *thread,
                 const uint64_t *changes);

// From now until kp_rows_end_batch, the rows' stacks may be interned on a worker. Only kp_rows_add
// with this resolver, and the calls that set columns up, may come between.
void kp_rows_begin_batch(struct kp_rows *rows, struct kp_resolver *resolver);
void kp_rows_end_batch(struct kp_rows *rows);

// No more will be added, so what only adding needs is freed.
void kp_rows_finish(struct kp_rows *rows);

// A new table of the rows that were not yet taken, in order of time.
struct kp_table *kp_rows_read(struct kp_rows *rows, bool take);

struct kp_rows_totals kp_rows_totals(const struct kp_rows *rows);
