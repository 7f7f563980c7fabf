// Merges the entries of an aggregation by key, and makes its rows. For the loop thread only.
#pragma once

#include "base/map.h"
#include "sources/aggregate/keys.h"

enum kp_summary_kind {
    KP_SUMMARY_COUNT,
    KP_SUMMARY_STATS,
    KP_SUMMARY_HISTOGRAM,
};

// Some values of one key, all in one bucket.
struct kp_share {
    int32_t bucket;
    uint64_t count;
    int64_t sum;
    int64_t min;
    int64_t max;
};

// Zero it, set the first two members and call kp_summary_init.
struct kp_summary {
    enum kp_summary_kind kind;
    size_t memory; // past this, new keys are lost

    struct kp_keys keys;
    uint64_t lost;
    KP_VEC(uint64_t) words; // each group's keys
    KP_VEC(struct kp_summary_group) groups;
    struct kp_map latest_by_hash;
    size_t bytes;
    size_t earlier_bytes; // of the shared ones, those that are not for these groups
};

// `unit` is that of the values, or NULL. With `has_spans`, rows have `time` and `dur`.
void kp_summary_init(struct kp_summary *summary, const struct kp_record_field *keys,
                     size_t key_count, const char *unit, bool has_spans);
void kp_summary_free(struct kp_summary *summary);

// `words` are from `summary->keys`.
void kp_summary_add(struct kp_summary *summary, const uint64_t *words, struct kp_share share);
struct kp_share kp_share_of(int64_t value);

// A row for each key, the most frequent first; without keys, always one. `span` is their time and
// duration if they have those, and else NULL.
struct kp_table *kp_summary_rows(struct kp_summary *summary, const uint64_t span[2]);
void kp_summary_clear(struct kp_summary *summary);
