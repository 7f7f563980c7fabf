// The keys and values that compiled probes write (bpf/aggregate.h), each reduced to one word: a
// number, or the id of a text or stack. For the loop thread only.
#pragma once

#include "base/map.h"
#include "resolve/resolver.h"
#include "resolve/sideband.h"
#include "table/table.h"

enum kp_key_kind {
    KP_KEY_INT,
    KP_KEY_UINT,
    KP_KEY_ADDRESS,
    KP_KEY_BOOLEAN,
    KP_KEY_TEXT,
    KP_KEY_CODE, // its word is that of a stack of one frame
    KP_KEY_STACK,
    KP_KEY_KERNEL_STACK,
    KP_KEY_USER_STACK,
};

struct kp_key_field {
    const char *name;
    const char *unit; // or NULL
    enum kp_key_kind kind;
    uint32_t offset;
    uint32_t size;
};

// Zeroed, it has no fields. It must not move once it follows a target.
struct kp_keys {
    KP_VEC(struct kp_key_field) fields;
    struct kp_strings *strings;
    struct kp_stacks *stacks;
    struct kp_sideband_user sideband;
    struct kp_resolver resolver;
    uint64_t truncated; // stacks
};

// Copies the field.
void kp_keys_add(struct kp_keys *keys, const struct kp_key_field *field);
void kp_keys_free(struct kp_keys *keys);

// Follows the target's mappings if a field is a stack or code.
bool kp_keys_follow(struct kp_keys *keys, struct kp_target *target, struct kp_error *err);
// Call it before reducing what was just taken from the kernel, none of it older than `from_ns`.
void kp_keys_update(struct kp_keys *keys, uint64_t from_ns);
// No more entries will be reduced.
void kp_keys_unfollow(struct kp_keys *keys);

// Fills a word for each field of `entry`, whose stacks were taken at `time_ns` unless they say.
void kp_keys_reduce(struct kp_keys *keys, const char *entry, uint64_t time_ns, uint64_t *words);

// The word of a value in a column of the field's kind. `stacks` remembers that column's.
uint64_t kp_keys_reduce_cell(struct kp_keys *keys, const struct kp_column *column, size_t row,
                             struct kp_map *stacks);

// Adds a column for each field. A row's words begin `stride` words after the last one's.
void kp_keys_to_columns(struct kp_keys *keys, const uint64_t *words, size_t stride, size_t rows,
                        struct kp_table *table);

// Forgets what the words so far stood for.
void kp_keys_renew(struct kp_keys *keys);
size_t kp_keys_bytes(const struct kp_keys *keys);
