// The encodings of Parquet's pages, after Encodings.md of the format's specification.
//
// Where the format lets a writer pack values in any number of bits, these take whole bytes. That is
// quicker, and smaller in the end: zstd then finds a repeated stack wherever it begins.
#pragma once

#include "base/buffer.h"

#include <stdint.h>

// Repetition or definition levels, as runs of the RLE hybrid. Zeroed, it is empty.
struct kp_parquet_levels {
    struct kp_buffer runs;
    uint8_t level; // of the run that is still open
    size_t length;
};

void kp_parquet_levels_end_run(struct kp_parquet_levels *levels);

static inline void kp_parquet_levels_add(struct kp_parquet_levels *levels, uint8_t level,
                                         size_t count)
{
    if (count && level != levels->level) {
        kp_parquet_levels_end_run(levels);
        levels->level = level;
    }
    levels->length += count;
}

// Appends them with their size, and leaves `levels` empty.
void kp_parquet_append_levels(struct kp_buffer *page, struct kp_parquet_levels *levels);

// RLE_DICTIONARY: indexes into a dictionary of that many entries.
void kp_parquet_append_indexes(struct kp_buffer *page, const uint32_t *indexes, size_t count,
                               size_t entries);
// The same for `size` bytes of them, each of kp_parquet_index_bytes.
void kp_parquet_append_packed_indexes(struct kp_buffer *page, const char *packed, size_t size,
                                      size_t entries);
size_t kp_parquet_index_bytes(size_t entries);

// DELTA_BINARY_PACKED, for integers of `size` bytes that have been sign-extended.
void kp_parquet_append_deltas(struct kp_buffer *page, const uint64_t *values, size_t count,
                              size_t size);

// PLAIN, for booleans.
void kp_parquet_append_bits(struct kp_buffer *page, const uint64_t *values, size_t count);

// Appends `bytes` as the UTF-8 that readers insist on: an invalid byte becomes \xNN.
void kp_parquet_append_utf8(struct kp_buffer *out, const char *bytes, size_t size);
