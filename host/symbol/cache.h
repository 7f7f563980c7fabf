// The user's cache of symbol indexes, in $XDG_CACHE_HOME/kperf-lua/symbols. An entry is a list of
// records. Nothing here fails: what cannot be read is absent, and what cannot be written is
// dropped.
#pragma once

#include "base/scan.h"
#include "base/vec.h"

// Zeroed, it is empty.
struct kp_cache_entry {
    char *bytes;
    KP_VEC(struct kp_bytes) records; // in `bytes`, each at a multiple of 8
};

// Whether KPERF_CACHE_MB leaves it on. For the loop thread, which must call this before any other
// thread reads or writes.
bool kp_cache_is_on(void);

// `key` is a plain file name. False unless the entry is there, whole and undamaged.
bool kp_cache_read(struct kp_cache_entry *entry, const char *key);
// Takes over the content of an entry's file and finds its records, but does not check them. The
// entry must be freed even if that fails.
bool kp_cache_parse(struct kp_cache_entry *entry, char *bytes, size_t size);
void kp_cache_entry_free(struct kp_cache_entry *entry);

// What the environment says of the cache, taken while the loop thread cannot change that.
struct kp_cache_place {
    int directory; // -1 if there is none
    uint64_t most_bytes;
};

struct kp_cache_place kp_cache_place(void);

// Replaces the entry, and makes room for it by removing those that were least recently used. It
// takes over `place`, and may run while the loop thread does.
void kp_cache_write(struct kp_cache_place place, const char *key, const struct kp_bytes *records,
                    size_t count);
