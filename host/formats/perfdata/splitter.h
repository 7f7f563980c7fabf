// Cuts one part of a perf.data into its records, unpacked, in the order in which they are stored.
// It changes nothing but itself, and a pipe's input, so any one thread may run it on a plain file.
#pragma once

#include "formats/perfdata/file.h"

// Compressed records may grow to this many times their size, after a first 64 MiB.
#define KP_READER_MAX_EXPANSION 4096

typedef KP_VEC(struct kp_block *) kp_blocks;

// Holds records, which never move. Counted, on the loop thread: see reader.h.
struct kp_block {
    size_t references;
    size_t runs;       // how many of the references are those of order.h
    kp_blocks *spares; // where it goes when it has none
    _Alignas(8) char bytes[];
};

#define KP_BLOCK_BYTES (256 << 10)

// Where the next record of a stream of bytes lies.
struct kp_window {
    struct kp_block *block; // held
    size_t at;
    size_t size; // of the block's bytes that are filled
};

// Set the first two members and zero the rest.
struct kp_splitter {
    const struct kp_perfdata_part *part;
    kp_blocks *spares; // for its blocks to name; it does not touch them

    kp_blocks fresh; // that it may fill before it makes new ones
    kp_blocks spent; // that it has moved on from; its owner is to release them
    bool is_cut;     // it has found that the part ends early

    uint64_t done;        // the bytes of the part before the next stored record
    uint64_t payload_end; // those up to the end of the last payload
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

enum kp_read kp_splitter_next(struct kp_splitter *splitter, struct kp_stored_record *record,
                              struct kp_error *err);
bool kp_splitter_would_wait(const struct kp_splitter *splitter);
// Also frees its blocks, which nothing else may hold.
void kp_splitter_free(struct kp_splitter *splitter);

// Frees each block too.
void kp_blocks_free(kp_blocks *blocks);
