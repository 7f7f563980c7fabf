// The nodes and frames of a sealed stack store, with each number in as few bytes as the largest of
// its kind needs.
#pragma once

#include "stack/node.h"

#include <stddef.h>

// Immutable.
struct kp_packed_nodes;

// Every link's caller is below `count` and its frame below `frame_count`, and every frame's
// location below `location_count`. The caller owns the result.
struct kp_packed_nodes *kp_packed_nodes_new(const struct kp_stack_link *links, size_t count,
                                            const struct kp_stack_node *frames, size_t frame_count,
                                            size_t location_count);
// Takes NULL too.
void kp_packed_nodes_free(struct kp_packed_nodes *packed);

struct kp_stack_links kp_packed_nodes_links(const struct kp_packed_nodes *packed);
// Its caller is 0.
struct kp_stack_node kp_packed_nodes_frame(const struct kp_packed_nodes *packed, uint32_t frame);
size_t kp_packed_nodes_bytes(const struct kp_packed_nodes *packed);
