#include "formats/pieces.h"

#include "base/workers.h"

struct run {
    size_t count;
    size_t piece_items;
    kp_piece_formatter *format;
    void *context;
    struct kp_output *output; // one of these two is set
    struct kp_buffer *out;
    struct kp_buffer buffers[KP_MAX_SLOTS];
};

size_t kp_piece_items(size_t item_bytes)
{
    return KP_PIECE_BYTES / (item_bytes + 1) + 1;
}

static void produce(void *context, size_t index, size_t slot)
{
    struct run *run = context;
    size_t first = index * run->piece_items;
    // A copy, since the slots share cache lines.
    struct kp_buffer buffer = run->buffers[slot];
    buffer.size = 0;
    run->format(run->context, (struct kp_piece){first, KP_MIN(first + run->piece_items, run->count),
                                                slot, &buffer});
    run->buffers[slot] = buffer;
}

static bool consume(void *context, size_t index, size_t slot)
{
    (void)index;
    struct run *run = context;
    const struct kp_buffer *piece = &run->buffers[slot];
    if (run->output)
        return kp_output_write(run->output, piece->bytes, piece->size);
    kp_buffer_append(run->out, piece->bytes, piece->size);
    return true;
}

static void format_all(struct run *run)
{
    kp_parallel_ordered((run->count + run->piece_items - 1) / run->piece_items, produce, consume,
                        run);
    for (size_t slot = 0; slot < KP_MAX_SLOTS; slot++)
        kp_buffer_free(&run->buffers[slot]);
}

void kp_pieces_write(struct kp_output *output, size_t count, size_t piece_items,
                     kp_piece_formatter *format, void *context)
{
    format_all(&(struct run){count, piece_items, format, context, .output = output});
}

void kp_pieces_append(struct kp_buffer *out, size_t count, size_t piece_items,
                      kp_piece_formatter *format, void *context)
{
    format_all(&(struct run){count, piece_items, format, context, .out = out});
}
