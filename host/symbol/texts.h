// Owns the texts that a module hands out, which never move. Zeroed, it is empty.
#pragma once

#include "base/map.h"
#include "base/vec.h"

struct kp_texts {
    KP_VEC(void *) blocks;
    char *next;
    size_t room;
    struct kp_map interned;
};

// A copy of `size` bytes, with a zero byte after it.
const char *kp_texts_copy(struct kp_texts *texts, const char *bytes, size_t size);

// The same, but an equal text that was interned before is shared.
const char *kp_texts_intern(struct kp_texts *texts, const char *bytes, size_t size);

// Takes over a block from malloc.
void kp_texts_adopt(struct kp_texts *texts, void *block);

// A C++ or Rust symbol as its source spells it, less parameters and hash; else `symbol` itself,
// which may be NULL.
const char *kp_texts_demangle(struct kp_texts *texts, const char *symbol);

void kp_texts_free(struct kp_texts *texts);
