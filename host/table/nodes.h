// The derived column `node`: the NUMA node of a row's `cpu`. A table has it if its statistic
// "nodes" lists each node's CPUs, as in "0:0-3,8 1:4-7", so it costs nothing until it is read.
#pragma once

#include "table/field.h"

struct kp_table;

// The field `cpu`, if `node` can be derived from it; else NULL.
const struct kp_field *kp_nodes_source(const struct kp_table *table);

// A new column, for a table that has such a field. A CPU that is not listed has no node.
struct kp_column *kp_nodes_derive(const struct kp_table *table);
