#include "collect/chunk.h"

#include <stdatomic.h>
#include <zstd.h>

// malloc gives large blocks back to the kernel, and faulting them in again costs more than the
// copying that they are for. So a few wait here for their next use.
enum {
    SPARE_COUNT = 10,
    SPARE_LEAST = 32 << 10,
    SPARE_MOST = 2 << 20
};

// It finds what repeats, and spends no time on entropy coding.
#define COMPRESSION_LEVEL (-1)

static struct kp_chunk *_Atomic spares[SPARE_COUNT];

// NULL unless there is one that would be at least half full.
static struct kp_chunk *take_spare(size_t size)
{
    for (size_t i = 0; i < SPARE_COUNT; i++) {
        struct kp_chunk *chunk = atomic_exchange(&spares[i], NULL);
        if (chunk && chunk->capacity >= size && chunk->capacity / 2 <= size)
            return chunk;
        if (chunk && chunk->capacity >= size)
            chunk = atomic_exchange(&spares[i], chunk);
        free(chunk);
    }
    return NULL;
}

struct kp_chunk *kp_chunk_new(uint32_t queue, size_t size)
{
    bool large = size >= SPARE_LEAST && size <= SPARE_MOST;
    struct kp_chunk *chunk = large ? take_spare(size) : NULL;
    size_t capacity = chunk ? chunk->capacity : large ? size + size / 2 : size;
    if (!chunk)
        chunk = kp_realloc(NULL, 1, sizeof(*chunk) + capacity);
    *chunk = (struct kp_chunk){.queue = queue, .size = size, .capacity = capacity};
    return chunk;
}

void kp_chunk_free(struct kp_chunk *chunk)
{
    KP_VEC_EACH (file, &chunk->files)
        kp_file_release(*file);
    KP_VEC_FREE(&chunk->files);
    if (chunk->size >= SPARE_LEAST && chunk->size <= SPARE_MOST)
        for (size_t i = 0; chunk && i < SPARE_COUNT; i++)
            chunk = atomic_exchange(&spares[i], chunk);
    free(chunk);
}

static struct kp_chunk *new_like(const struct kp_chunk *chunk, size_t size)
{
    struct kp_chunk *other = kp_chunk_new(chunk->queue, size);
    other->from_ns = chunk->from_ns;
    other->to_ns = chunk->to_ns;
    return other;
}

struct kp_chunk *kp_chunk_compress(struct kp_chunk *chunk)
{
    static ZSTD_CCtx *context;
    if (!chunk->has_dumps || (!context && !(context = ZSTD_createCCtx())))
        return chunk;
    struct kp_chunk *scratch = kp_chunk_new(0, chunk->size);
    size_t size = ZSTD_compressCCtx(context, scratch->bytes, scratch->size, chunk->bytes,
                                    chunk->size, COMPRESSION_LEVEL);
    if (!ZSTD_isError(size)) {
        struct kp_chunk *compressed = new_like(chunk, size);
        memcpy(compressed->bytes, scratch->bytes, size);
        compressed->raw_size = chunk->size;
        kp_chunk_free(chunk);
        chunk = compressed;
    }
    kp_chunk_free(scratch);
    return chunk;
}

struct kp_chunk *kp_chunk_decompress(struct kp_chunk *chunk)
{
    if (!chunk->raw_size)
        return chunk;
    struct kp_chunk *raw = new_like(chunk, chunk->raw_size);
    if (ZSTD_decompress(raw->bytes, raw->size, chunk->bytes, chunk->size) != raw->size)
        kp_out_of_memory();
    kp_chunk_free(chunk);
    return raw;
}

void kp_chunks_push(struct kp_chunks *chunks, struct kp_chunk *chunk)
{
    chunk->next = NULL;
    kp_chunks_move(chunks, &(struct kp_chunks){chunk, chunk, sizeof(*chunk) + chunk->size});
}

struct kp_chunk *kp_chunks_pop(struct kp_chunks *chunks)
{
    struct kp_chunk *chunk = chunks->first;
    if (chunk) {
        chunks->first = chunk->next;
        chunks->bytes -= sizeof(*chunk) + chunk->size;
    }
    return chunk;
}

void kp_chunks_move(struct kp_chunks *to, struct kp_chunks *from)
{
    if (!from->first)
        return;
    *(to->first ? &to->last->next : &to->first) = from->first;
    to->last = from->last;
    to->bytes += from->bytes;
    *from = (struct kp_chunks){0};
}

void kp_chunks_free(struct kp_chunks *chunks)
{
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks));)
        kp_chunk_free(chunk);
}
