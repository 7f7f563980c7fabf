// Most formats write a stack as the bytes of its frames, one after another. This holds those of
// each distinct frame, which the format gives once, and joins them for any stack. Rows that follow
// each other share most of their callers, so a cursor changes only the inner end of its last stack.
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "stack/store.h"
#include "table/column.h"

enum kp_frame_order {
    KP_OUTERMOST_FIRST,
    KP_INNERMOST_FIRST,
};

struct kp_encoded_frame {
    uint32_t start;
    uint32_t size;
};

// It borrows from the column. Once its frames have their bytes, any thread may read it.
struct kp_stack_encoder {
    struct kp_stacks *stacks;
    enum kp_frame_order order;
    KP_VEC(uint32_t) frames; // the ids of those that the rows have, roughly the commonest first
    size_t mean_depth;       // rounded up
    struct kp_encoded_frame *by_frame; // for the format to set
    struct kp_buffer bytes;
};

// Lists the frames of `count` rows of a column of stacks, from `first`.
void kp_stack_encoder_init(struct kp_stack_encoder *encoder, const struct kp_column *column,
                           size_t first, size_t count, enum kp_frame_order order);
void kp_stack_encoder_free(struct kp_stack_encoder *encoder); // takes a zeroed one

// Calls kp_symbolizer_locate for `frames`.
uint32_t *kp_stack_encoder_locate(const struct kp_stack_encoder *encoder, bool with_frames);

// The function of each of `frames`, as an id of the store's symbolizer. The caller frees it.
uint32_t *kp_stack_encoder_funcs(const struct kp_stack_encoder *encoder);

// Appends a name as a format must have it.
typedef void kp_escaper(struct kp_buffer *out, struct kp_string text);

// Begins an encoder of a column's stacks as text: for each frame a semicolon and its function, as
// in folded stacks, and then escaped unless `escape` is NULL.
void kp_stack_encoder_init_folded(struct kp_stack_encoder *encoder, const struct kp_column *column,
                                  kp_escaper *escape);

// Keeps bytes that frames may share.
struct kp_encoded_frame kp_stack_encoder_add(struct kp_stack_encoder *encoder, const void *bytes,
                                             size_t size);

// Roughly what the stack of a row takes.
size_t kp_stack_encoder_mean_size(const struct kp_stack_encoder *encoder);

struct kp_stack_step {
    uint32_t stack;
    uint32_t frame;
    size_t size; // of the bytes so far
};

// For one encoder and one thread. Zeroed, it is at the empty stack.
struct kp_stack_cursor {
    KP_VEC(struct kp_stack_step) path;    // from the outermost frame
    KP_VEC(struct kp_stack_step) entered; // what the last move added to it, innermost first
    char *bytes;
    size_t capacity;
};

// The bytes of one of the rows' stacks, valid until the next move. No zero byte follows them.
struct kp_string kp_stack_cursor_move(struct kp_stack_cursor *cursor,
                                      const struct kp_stack_encoder *encoder, uint32_t stack);
// The same for a folded encoder, without the first semicolon.
struct kp_string kp_stack_cursor_fold(struct kp_stack_cursor *cursor,
                                      const struct kp_stack_encoder *encoder, uint32_t stack);
void kp_stack_cursor_free(struct kp_stack_cursor *cursor);

#define KP_AUTO_STACK_CURSOR KP_CLEANUP(kp_stack_cursor_free)
