// A source index as an entry of the user's cache.
#pragma once

#include "symbol/dwarf/index.h"

// NULL if an index of these files is not to be cached. For the loop thread. The caller frees it.
char *kp_saved_index_key(const struct kp_debug_files *files);

// Gives an empty index what the cache has under its key. After a failure it may have a part of
// that.
bool kp_saved_index_read(struct kp_source_index *index);
// The same from `records`, which must outlive it.
bool kp_saved_index_restore(struct kp_source_index *index, const struct kp_bytes *records,
                            size_t count);

// Has a worker write what the index holds now, while it goes on being used.
void kp_saved_index_write(struct kp_source_index *index);
// Must come before the index is freed.
void kp_saved_index_wait(struct kp_source_index *index);
