// Writes the pages of one column of one row group. Strings, stacks and numbers that repeat go
// through a dictionary; other integers are written as differences.
#pragma once

#include "base/buffer.h"
#include "table/column.h"

// The values of parquet.thrift.
enum kp_parquet_encoding {
    KP_PARQUET_PLAIN = 0,
    KP_PARQUET_RLE = 3,
    KP_PARQUET_DELTA_BINARY_PACKED = 5,
    KP_PARQUET_RLE_DICTIONARY = 8,
};

// What the footer says of a chunk.
struct kp_parquet_chunk {
    enum kp_parquet_encoding encoding;
    int64_t start;           // in the file, for the caller to set
    int64_t dictionary_size; // of that page, which comes first
    int64_t size;
    int64_t uncompressed_size;
    int64_t values; // with nulls and empty lists
    int64_t nulls;
    bool has_range; // of integers
    uint64_t least;
    uint64_t greatest;
};

// Sets the empty `out` to the chunk's pages. Unless it is of stacks, any thread may do this.
struct kp_parquet_chunk kp_parquet_encode_chunk(struct kp_buffer *out,
                                                const struct kp_column *column, size_t first,
                                                size_t count);
