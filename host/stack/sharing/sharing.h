// Finds the cache lines that threads contend for, in rows of loads and stores.
//
// The evidence is the transfer: an access that another core's cache served. Each is weighed against
// the writes that other threads made to its line within a window of time. The share of them that
// went to its own offset counts for true sharing and the rest for false sharing, so a few stray
// records move the verdict only by their number. Where no source is known, every access stands in.
#pragma once

#include "stack/sharing/accesses.h"

struct kp_sharing {
    // A row for each line, costliest first. Its `first_use` and `uses` are rows of the next,
    // from 1.
    struct kp_table *lines;
    // One of the given rows for each line, offset, thread and instruction, in that order, with
    // `rank`, `offset`, and the `loads`, `stores`, `transfers` and `cycles` of all that are like
    // it.
    struct kp_table *uses;
    bool knows_sources; // else `transfers` are missing
};

// The caller releases both tables. `rows` must be in order of time, if it has one.
bool kp_sharing_find(struct kp_sharing *sharing, struct kp_table *rows,
                     const struct kp_sharing_options *options, struct kp_error *err);
