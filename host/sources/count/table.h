// Turns rows of counts into a Table. For the loop thread only.
#pragma once

#include "base/map.h"
#include "sources/count/tally.h"
#include "table/table.h"

// The names of cgroups by inode number. Zeroed, it is empty.
struct kp_cgroup_names {
    struct kp_map by_id;
};

// Learns the names of the chunk's cgroups, while they are likely still to exist.
void kp_cgroup_names_learn(struct kp_cgroup_names *names, const struct kp_count_plan *plan,
                           const struct kp_chunk *chunk);
void kp_cgroup_names_free(struct kp_cgroup_names *names);

// A new table of the rows of `first`, which may be NULL, and of the chunks that follow it.
struct kp_table *kp_count_table(const struct kp_count_plan *plan, const struct kp_chunk *first,
                                const struct kp_cgroup_names *names);
