// Adds up the changes that backends report, by the keys that the plan asks for, and makes rows of
// them. For one thread at a time.
#pragma once

#include "collect/chunk.h"
#include "sources/count/plan.h"

// A counter's totals, or their change. `running_ns` is below `enabled_ns` when the kernel had to
// share the hardware with other events.
struct kp_reading {
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
};

// Whose counts these are. What is not known is -1, or 0 for the cgroup.
struct kp_count_origin {
    int cpu;
    pid_t pid;
    pid_t tid;
    uint64_t cgroup;         // the inode number of its directory
    char comm[KP_COMM_SIZE]; // of the thread if rows are per thread, else of the process; or empty
    uint64_t named_ns;       // a row keeps the latest name
};

#define KP_COUNT_ANYWHERE ((struct kp_count_origin){.cpu = -1, .pid = -1, .tid = -1})

// The same marks stand for what a row is not split by.
struct kp_count_key {
    uint64_t cgroup;
    int32_t pid, tid;
    int32_t cpu, socket, node, core;
    int32_t first_cpu; // of the core
    int32_t cluster;   // it leaves no padding, so keys can be compared and hashed as bytes
};

struct kp_count_row {
    uint64_t time_ns;
    uint64_t duration_ns;
    struct kp_count_key key;
    char comm[KP_COMM_SIZE];
    double coverage; // the least share of the time that any of its events was counted
    double values[]; // in step with the plan's `counted`; scaled, and NaN if not counted
};

static inline size_t kp_count_row_size(const struct kp_count_plan *plan)
{
    return sizeof(struct kp_count_row) + plan->counted.count * sizeof(double);
}

// The row after `previous`, or the first after NULL, of a chunk of them; NULL at the end.
static inline struct kp_count_row *kp_count_row_next(const struct kp_chunk *chunk,
                                                     const struct kp_count_plan *plan,
                                                     const struct kp_count_row *previous)
{
    const char *next = previous ? (const char *)previous + kp_count_row_size(plan) : chunk->bytes;
    return next < chunk->bytes + chunk->size ? (struct kp_count_row *)next : NULL;
}

// `now` less `before`, and 0 where that would be negative.
struct kp_reading kp_reading_since(struct kp_reading now, struct kp_reading before);
struct kp_reading kp_reading_sum(struct kp_reading a, struct kp_reading b);

struct kp_tally;

// Borrows the plan.
struct kp_tally *kp_tally_new(const struct kp_count_plan *plan);
void kp_tally_free(struct kp_tally *tally);

// `changes` has a reading for each of the plan's slots, of which this takes those that run on
// the origin's CPU and are, or are not, `uncore`. A task that did not run gets no row.
void kp_tally_add(struct kp_tally *tally, const struct kp_count_origin *origin,
                  const struct kp_reading *changes, bool uncore);

// Forgets the values of events that are levels, before they are read again.
void kp_tally_drop_levels(struct kp_tally *tally);

// What was added since the last kp_tally_clear, in order of keys. The caller owns the result.
struct kp_chunk *kp_tally_rows(const struct kp_tally *tally, uint64_t time_ns,
                               uint64_t duration_ns);
void kp_tally_clear(struct kp_tally *tally);
