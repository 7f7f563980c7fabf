// Gives rows with equal keys one slot, where the keys are too many for a hash table in the cache.
#pragma once

#include "table/key.h"

// Sets the slot of each of `rows` rows, and returns how many slots there are. If `is_nested`, the
// slots that the rows have so far are part of the key.
size_t kp_partition_into_slots(const struct kp_key *key, bool is_nested, uint32_t *slots,
                               size_t rows);
