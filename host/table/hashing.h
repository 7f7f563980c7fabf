// Gives rows with equal keys one slot, for keys that are too wide to be their own.
#pragma once

#include "table/order.h"

// A missing value is a key like any other.
struct kp_hashed_key {
    const struct kp_column *column;
    const uint32_t *locations; // part of the key, unless NULL
    bool is_nested;            // whether the slots that the rows have so far are part of it too
};

// Sets the slot of each of `rows` rows, and returns how many slots there are. If they happen to be
// in the order of their first rows, `firsts` gets those rows, which the caller frees; else it is
// empty.
size_t kp_hash_into_slots(struct kp_hashed_key key, uint32_t *slots, size_t rows,
                          kp_row_list *firsts);
