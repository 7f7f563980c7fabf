// The keys by which rows are grouped, and how each is best told apart.
#pragma once

#include "table/order.h"

// A key is narrow if its values are likely to lie on a scale of few steps, so that they can index
// an array. That is guessed from a sample. Any other key is hashed.
struct kp_key {
    struct kp_column column; // borrowed. Its locations, if any, are part of the key
    const uint32_t *map;     // unless NULL, the values are those that it has at the column's ids
    struct kp_order_scale scale;
    size_t steps; // those of the scale, then one for missing values if any; 0 unless it is narrow
};

typedef KP_VEC(struct kp_key) kp_key_list;

// Adds what tells the first `rows` rows of `column` apart, in their locations too.
void kp_keys_add(kp_key_list *keys, const struct kp_column *column, size_t rows);

// A key whose values are below `count`. They are `ids`, or with a `map`, what that has at those.
struct kp_key kp_key_of_numbers(uint32_t *ids, const uint32_t *map, size_t count);

// How long an array is worth clearing for that many rows.
size_t kp_most_steps(size_t rows);

// At most KP_BLOCK_ROWS rows: the ones listed from `rows[first]` on, or without a list, the ones
// from `first` on.
struct kp_row_block {
    const uint32_t *rows;
    size_t first;
    size_t count;
};

static inline size_t kp_block_row(struct kp_row_block block, size_t i)
{
    return block.rows ? block.rows[block.first + i] : block.first + i;
}

void kp_key_load_orders(const struct kp_key *key, struct kp_row_block block, uint64_t *orders);

// No location has this id.
#define KP_MISSING_LOCATION UINT32_MAX

// What is hashed: a key's value, within a group of the keys before it.
struct kp_wide_key {
    uint64_t order;
    uint32_t location;
    uint32_t outer;
};

#define KP_WIDE_KEY_ENCODER \
    ((struct kp_encoder){.key_words = sizeof(struct kp_wide_key) / sizeof(uint64_t)})

// `outer` has a group for each row of the block, or is NULL if there is only one.
void kp_key_load_wide(const struct kp_key *key, struct kp_row_block block, const uint32_t *outer,
                      struct kp_wide_key *wide);
