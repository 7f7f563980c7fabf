// Maps addresses to numbers through ranges that may overlap: the highest number wins.
// Zeroed, it is empty. Add all ranges, seal, then look up.
#pragma once

#include "base/vec.h"

#include <stdint.h>

#define KP_NO_SPAN UINT32_MAX

struct kp_span {
    uint64_t start;
    uint32_t size;
    uint32_t value;
};

struct kp_spans {
    KP_VEC(struct kp_span) all;
};

// Ignores a range that is empty or backwards, and cuts one at 4 GiB.
void kp_spans_add(struct kp_spans *spans, uint64_t start, uint64_t end, uint32_t value);
void kp_spans_seal(struct kp_spans *spans);

// KP_NO_SPAN if no range holds `address`.
uint32_t kp_spans_find(const struct kp_spans *spans, uint64_t address);

void kp_spans_free(struct kp_spans *spans);

// How many of the sorted `items`, each of which begins with a uint64_t, begin with `key` or less.
static inline size_t kp_count_up_to(const void *items, size_t count, size_t item_size, uint64_t key)
{
    size_t low = 0;
    while (count > 0) {
        size_t half = count / 2;
        // Lookups are scattered, so each step would otherwise wait for memory.
        __builtin_prefetch((const char *)items + (low + half / 2) * item_size);
        __builtin_prefetch((const char *)items + (low + half + half / 2) * item_size);
        uint64_t middle;
        memcpy(&middle, (const char *)items + (low + half) * item_size, sizeof middle);
        low += middle <= key ? count - half : 0;
        count = half;
    }
    return low;
}

#define KP_VEC_COUNT_UP_TO(vec, key) \
    kp_count_up_to((vec)->items, (vec)->count, KP_VEC_ITEM_SIZE(vec), key)

// Sorts such items, and keeps the order of equal ones.
void kp_sort_by_start(void *items, size_t count, size_t item_size);

#define KP_VEC_SORT_BY_START(vec) \
    kp_sort_by_start((vec)->items, (vec)->count, KP_VEC_ITEM_SIZE(vec))
