// A growable array of any type. Zeroed, it is empty. Growing moves the items.
// The macros evaluate `vec`, a pointer, more than once.
#pragma once

#include "base/memory.h"

#include <string.h>

#define KP_VEC(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

static inline void *kp_vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (items && wanted <= *capacity)
        return items;
    *capacity = KP_MAX(wanted, *capacity + *capacity / 2 + 4);
    return kp_realloc(items, *capacity, item_size);
}

#define KP_VEC_ITEM_SIZE(vec) sizeof(__typeof__(*(vec)->items))

// Makes room for `wanted` items in all.
#define KP_VEC_RESERVE(vec, wanted) \
    ((vec)->items = kp_vec_grow((vec)->items, &(vec)->capacity, (wanted), KP_VEC_ITEM_SIZE(vec)))

#define KP_VEC_PUSH(vec, ...)                              \
    do {                                                   \
        __typeof__(*(vec)->items) pushed_ = (__VA_ARGS__); \
        KP_VEC_RESERVE(vec, (vec)->count + 1);             \
        (vec)->items[(vec)->count++] = pushed_;            \
    } while (0)

// Replaces `removed` items from `index` on with `added` unset ones.
#define KP_VEC_SPLICE(vec, index, removed, added)                                 \
    do {                                                                          \
        size_t index_ = (index), removed_ = (removed), added_ = (added);          \
        KP_VEC_RESERVE(vec, (vec)->count - removed_ + added_);                    \
        memmove((vec)->items + index_ + added_, (vec)->items + index_ + removed_, \
                ((vec)->count - index_ - removed_) * KP_VEC_ITEM_SIZE(vec));      \
        (vec)->count += added_ - removed_;                                        \
    } while (0)

#define KP_VEC_SORT(vec, compare) \
    ((vec)->count ? qsort((vec)->items, (vec)->count, KP_VEC_ITEM_SIZE(vec), compare) : (void)0)

#define KP_VEC_FREE(vec) \
    (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

// `item` points at each item in turn. The body must not grow the vector.
#define KP_VEC_EACH(item, vec)                             \
    for (__typeof__(*(vec)->items) *(item) = (vec)->items; \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)
