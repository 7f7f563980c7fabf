// Sorting rows into groups of equal keys, and what follows from that: aggregates and joins.
#pragma once

#include "table/order.h"
#include "table/reduction.h"
#include "table/table.h"

// Groups are numbered from 0 in order of their first rows. Missing is a key like any other.
struct kp_groups {
    size_t rows;
    uint32_t *of_row;       // only kp_groups_find may leave it NULL
    kp_row_list first_rows; // its count is the number of groups
};

struct kp_grouping_job {
    size_t rows;
    struct kp_column *const *keys; // may be packed; addresses differ by their locations too
    size_t key_count;
    const struct kp_groups *within; // unless NULL, its groups are split by the keys
    const struct kp_reduction *reductions;
    size_t reduction_count;
    bool lists_rows; // if not, the groups' `of_row` may be NULL
};

// Starts `groups`, and sets `results` to those of the job's reductions, in one pass over the rows.
void kp_groups_find(struct kp_groups *groups, struct kp_grouping_job job,
                    struct kp_column **results);

// Starts with one group of all rows, even of none.
void kp_groups_init(struct kp_groups *groups, size_t rows);
// Splits each group by the values of `key`.
void kp_groups_split(struct kp_groups *groups, const struct kp_column *key);
// Also tells apart equal addresses that lay in different locations, as in two processes.
// `key` may be packed.
void kp_groups_split_located(struct kp_groups *groups, struct kp_column *key);
void kp_groups_free(struct kp_groups *groups);

#define KP_AUTO_GROUPS KP_CLEANUP(kp_groups_free)

// Each of these gives a new column with a row for each group. They skip missing values and NaN.
// A group with nothing else gets NaN from a column of doubles, and otherwise a missing value.
// `counts` says how often each row's value occurs; if it is NULL, each occurs once.

// Counts are whole. A count past this one is no count of rows, and could overflow a sum.
#define KP_MAX_COUNT 0x1p53

// How often the value in a row counts; 0 if it is void.
static inline uint64_t kp_occurrences(const struct kp_column *column,
                                      const struct kp_column *counts, size_t row)
{
    if (kp_column_is_void(column, row))
        return 0;
    if (!counts)
        return 1;
    double count = kp_column_number(counts, row);
    return count > 0 ? (uint64_t)KP_MIN(count, KP_MAX_COUNT) : 0;
}

struct kp_column *kp_groups_reduce(const struct kp_groups *groups, struct kp_reduction reduction);
struct kp_column *kp_groups_size(const struct kp_groups *groups);
// Exact for integers, unless a sum passes 64 bits.
struct kp_column *kp_groups_sum(const struct kp_groups *groups, const struct kp_column *column,
                                const struct kp_column *counts);
// The least value that `percent` of the values do not exceed.
struct kp_column *kp_groups_percentile(const struct kp_groups *groups,
                                       const struct kp_column *column,
                                       const struct kp_column *counts, double percent);
struct kp_column *kp_groups_distinct(const struct kp_groups *groups,
                                     const struct kp_column *column);

// The rows of two tables that have equal keys, in the order of the left one.
struct kp_pairs {
    size_t count;
    uint32_t *left;  // NULL if it would list each row once
    uint32_t *right; // KP_NO_ROW beside a left row that was kept without a match
};

// Both tables must have all `keys`. A missing key or NaN matches nothing.
bool kp_pairs_join(struct kp_pairs *pairs, struct kp_table *left, struct kp_table *right,
                   const char *const *keys, size_t key_count, bool keep_unmatched,
                   struct kp_error *err);
void kp_pairs_free(struct kp_pairs *pairs);
