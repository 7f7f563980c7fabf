// Tables of the branches in another Table. Each fails if that has none: see reader.h.
#pragma once

#include "table/table.h"

// A row for each branch, in the order of execution.
struct kp_table *kp_branches_table(const struct kp_table *table, struct kp_error *err);

// A row for each distinct source and target.
struct kp_table *kp_edges_table(const struct kp_table *table, struct kp_error *err);

// A row for each basic block that ran, of the binaries that are at hand. `directory` is as in
// struct kp_profile_request.
struct kp_table *kp_blocks_table(const struct kp_table *table, const char *directory,
                                 struct kp_error *err);
