// The keys and values that compiled probes write (bpf/aggregate.h), each reduced to one word: a
// number, or the id of a string or stack. That of a code or data address is the id of a stack of
// one frame. For the loop thread only.
#pragma once

#include "base/map.h"
#include "resolve/truncations.h"
#include "sources/field.h"

enum {
    KP_MAX_KEYS = 32
};

// It must not move once it follows a target.
struct kp_keys {
    struct kp_record_field fields[KP_MAX_KEYS]; // without their strings
    size_t count;
    enum kp_following following;
    struct kp_builder builder; // the ids are of its generation
    size_t first_column;
    // In a map's entry a code or data address has no head of its own. This is the offset of the
    // one that they share.
    size_t shared_head;
    struct kp_resolver resolver;
    struct kp_truncations truncations;
};

// Defines the fields' columns from `first_column` on. The caller may define others around them.
void kp_keys_init(struct kp_keys *keys, const struct kp_record_field *fields, size_t count,
                  size_t first_column);
void kp_keys_free(struct kp_keys *keys);

// Follows the target's mappings if a field needs that. `symbols` may be NULL.
bool kp_keys_follow(struct kp_keys *keys, struct kp_target *target, const char *symbols,
                    struct kp_error *err);

// Fills a word for each field of `entry`, whose stacks were taken at `time_ns` unless they say.
void kp_keys_reduce(struct kp_keys *keys, const char *entry, uint64_t time_ns, uint64_t *words);

// The word of a value in a column of the field's type. `imported` remembers that column's stacks.
uint64_t kp_keys_reduce_cell(struct kp_keys *keys, const struct kp_column *column, size_t row,
                             struct kp_map *imported);

// Adds a row to the builder, with the values that `words` stand for.
void kp_keys_add_row(struct kp_keys *keys, const uint64_t *words);
