// Owns the strings that a module hands out, which never move. Zeroed, it is empty.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct kp_string_pool {
    KP_VEC(void *) blocks;
    char *next;
    size_t room;
    struct kp_map interned;
};

// A copy of `size` bytes, with a zero byte after it.
const char *kp_string_pool_copy(struct kp_string_pool *strings, const char *bytes, size_t size);

// The same, but an equal string that was interned before is shared.
const char *kp_string_pool_intern(struct kp_string_pool *strings, const char *bytes, size_t size);

// Takes over a block from malloc.
void kp_string_pool_adopt(struct kp_string_pool *strings, void *block);

// A C++ or Rust symbol as its source spells it, less parameters and hash; else `symbol` itself,
// which may be NULL.
const char *kp_string_pool_demangle(struct kp_string_pool *strings, const char *symbol);

// Replaces each of many `symbols` with that, on all cores.
void kp_string_pool_demangle_all(struct kp_string_pool *strings, const char **symbols,
                                 size_t count);

void kp_string_pool_free(struct kp_string_pool *strings);
