// Raw records on their way from the collector thread to the loop thread.
#pragma once

#include "base/vec.h"
#include "symbol/file.h"

struct kp_chunk {
    struct kp_chunk *next;
    uint32_t queue;                 // the buffer that it came from; a queue's records are in order
    KP_VEC(struct kp_file *) files; // for its mapping records, in turn; owned, and may be NULL
    uint64_t from_ns;               // its records arrived between these times; set by the collector
    uint64_t to_ns;
    bool has_dumps;  // of stacks, which are large and much like one another
    size_t raw_size; // unless 0, its bytes are compressed from so many
    size_t size;
    size_t capacity;
    _Alignas(8) char bytes[];
};

// First in, first out. Zeroed, it is empty.
struct kp_chunks {
    struct kp_chunk *first;
    struct kp_chunk *last;
    size_t bytes; // that they take in memory
};

// Its `size` bytes are unset.
struct kp_chunk *kp_chunk_new(uint32_t queue, size_t size);
void kp_chunk_free(struct kp_chunk *chunk);

// Each takes over a chunk that is in no list, and gives it or its replacement. Only one that has
// dumps is compressed, and only on the collector thread.
struct kp_chunk *kp_chunk_compress(struct kp_chunk *chunk);
struct kp_chunk *kp_chunk_decompress(struct kp_chunk *chunk);

void kp_chunks_push(struct kp_chunks *chunks, struct kp_chunk *chunk);
// NULL if there is none. The caller owns the result.
struct kp_chunk *kp_chunks_pop(struct kp_chunks *chunks);
// Moves all of `from` to the end of `to`.
void kp_chunks_move(struct kp_chunks *to, struct kp_chunks *from);
void kp_chunks_free(struct kp_chunks *chunks);
