// The nodes of a sealed stack store, in about a third of the memory: each distinct frame is kept
// once, and each number in as few bytes as the largest of its kind needs.
#pragma once

#include "stack/node.h"

#include <stddef.h>

// Immutable.
struct kp_packed_nodes;

// Every node's location is below `location_count`. The caller owns the result.
struct kp_packed_nodes *kp_packed_nodes_new(const struct kp_stack_node *nodes, size_t count,
                                            size_t location_count);
// Takes NULL too.
void kp_packed_nodes_free(struct kp_packed_nodes *packed);

struct kp_stack_node kp_packed_nodes_get(const struct kp_packed_nodes *packed, uint32_t index);
size_t kp_packed_nodes_bytes(const struct kp_packed_nodes *packed);
