// The records of one part of a perf.data, unpacked, in the order in which they are stored. The
// first reader to pass a record that describes the recording has the file learn from it.
#pragma once

#include "formats/perfdata/file.h"

// Compressed records may grow to this many times their size, after a first 64 MiB.
#define KP_READER_MAX_EXPANSION 4096

// Holds records, which never move. Counted.
struct kp_block {
    size_t references;
    size_t size;
    size_t runs; // how many of the references are those of order.h
    _Alignas(8) char bytes[];
};

#define KP_BLOCK_BYTES (256 << 10)

void kp_block_release(struct kp_block *block); // takes NULL

// Where the next record of a stream of bytes lies.
struct kp_window {
    struct kp_block *block;
    size_t at;
};

// Set the first two members and zero the rest.
struct kp_record_reader {
    struct kp_perfdata *file;
    struct kp_perfdata_part *part;

    uint64_t done;        // the bytes of the part before the next stored record
    uint64_t payload_end; // those up to the end of the last payload
    uint64_t count;
    struct kp_window stored;
    struct kp_window unpacked;
    struct ZSTD_DCtx_s *zstd;
    struct kp_bytes packed; // what is left of a compressed record
    bool is_unpacking;
    uint64_t packed_offset;
    uint64_t allowance; // for unpacked bytes
};

enum kp_read {
    KP_READ_RECORD,
    KP_READ_END,
    KP_READ_FAILED,
};

enum kp_read kp_record_reader_next(struct kp_record_reader *reader, struct kp_stored_record *record,
                                   struct kp_error *err);
bool kp_record_reader_would_wait(const struct kp_record_reader *reader);
void kp_record_reader_free(struct kp_record_reader *reader);
