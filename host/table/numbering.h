// Numbers the groups of the rows that it is shown, from 0 and in the order in which it meets them.
#pragma once

#include "table/key.h"

// How much room an array by group gets when it grows. Room that is never used costs nothing, and
// moving does.
#define KP_ROOM_GROWTH 8

struct kp_numbering {
    struct kp_level *levels; // one for each key
    size_t level_count;
    size_t most_steps;
    kp_row_list first_rows; // of the groups
};

// It borrows the keys. `rows` is about how many it will be shown.
void kp_numbering_init(struct kp_numbering *numbering, const kp_key_list *keys, size_t rows);

// Sets the group of each row of `block`.
void kp_numbering_add(struct kp_numbering *numbering, struct kp_row_block block, uint32_t *groups);
// The same for the first rows of another numbering. After the last, no more may be added.
void kp_numbering_merge(struct kp_numbering *numbering, const kp_row_list *rows, bool is_last,
                        uint32_t *groups);

// The position of the first key that it hashes more than `most` groups for; SIZE_MAX if none.
size_t kp_numbering_crowded_key(const struct kp_numbering *numbering, size_t most);

// Frees all but `first_rows`, which become the caller's.
void kp_numbering_end(struct kp_numbering *numbering);
