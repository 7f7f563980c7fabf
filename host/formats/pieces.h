// Formats a long run of items, such as rows, on all threads: each takes a piece of the run, and the
// pieces are joined in order. Where they are cut depends on the items alone.
#pragma once

#include "base/vec.h"
#include "formats/output.h"

// So much is worth a thread's while, and fits its cache.
#define KP_PIECE_BYTES ((size_t)512 << 10)

struct kp_piece {
    size_t first;
    size_t end;
    size_t slot; // as in base/workers.h
    struct kp_buffer *out;
};

// Appends the piece's items to its buffer, which is empty. It runs on any thread.
typedef void kp_piece_formatter(void *context, struct kp_piece piece);

// How many items of that mean size make a piece.
size_t kp_piece_items(size_t item_bytes);

// These cut `count` items into pieces of `piece_items`. The first stops if the file takes no more.
void kp_pieces_write(struct kp_output *output, size_t count, size_t piece_items,
                     kp_piece_formatter *format, void *context);
void kp_pieces_append(struct kp_buffer *out, size_t count, size_t piece_items,
                      kp_piece_formatter *format, void *context);

// For values too short to be worth a call each: write up to `size` bytes where the first says, and
// give the second their end.
static inline char *kp_buffer_room(struct kp_buffer *buffer, size_t size)
{
    buffer->bytes = kp_vec_grow(buffer->bytes, &buffer->capacity, buffer->size + size + 1, 1);
    return buffer->bytes + buffer->size;
}

static inline void kp_buffer_end_at(struct kp_buffer *buffer, char *end)
{
    buffer->size = (size_t)(end - buffer->bytes);
    *end = '\0';
}

// As kp_buffer_append, without the call.
static inline void kp_buffer_put(struct kp_buffer *buffer, const void *bytes, size_t size)
{
    if (size)
        kp_buffer_end_at(buffer, mempcpy(kp_buffer_room(buffer, size), bytes, size));
}
