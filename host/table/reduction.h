// A reduction is an aggregate that needs only a small state for each group. Each part of the rows
// fills states of its own, a block at a time, and the parts' states are then merged in their order.
#pragma once

#include "table/column.h"
#include "table/parts.h"

// Keeps the states of two parts out of one cache line.
#define KP_PADDING_STATES 8

struct kp_reduction;

struct kp_reducer {
    size_t state_size; // a state starts zeroed
    // `groups` has those of `rows`, from the first of them on.
    void (*add)(const struct kp_reduction *reduction, struct kp_part rows, const uint32_t *groups,
                void *states);
    void (*merge)(const struct kp_reduction *reduction, void *state, const void *later);
    // A new column from `count` states, which it frees or keeps. NULL if they were too small.
    struct kp_column *(*finish)(const struct kp_reduction *reduction, void *states, size_t count);
};

// `column` and `counts` are as for kp_groups_sum.
struct kp_reduction {
    const struct kp_reducer *reducer;
    const struct kp_column *column;
    const struct kp_column *counts;
    bool rounds; // so that the result depends on where the parts are cut
};

struct kp_reduction kp_reduction_size(void);
// Exact for integers, unless a sum passes 64 bits. This one alone may give NULL, and then
// kp_groups_sum has the result.
struct kp_reduction kp_reduction_sum(const struct kp_column *column,
                                     const struct kp_column *counts);
struct kp_reduction kp_reduction_mean(const struct kp_column *column,
                                      const struct kp_column *counts);
// Of a sample: it divides by n - 1.
struct kp_reduction kp_reduction_stddev(const struct kp_column *column,
                                        const struct kp_column *counts);
// Its `reducer` is NULL unless that is the minimum or the maximum, and not of strings.
struct kp_reduction kp_reduction_percentile(const struct kp_column *column,
                                            const struct kp_column *counts, double percent);
