#include "collect/chunk.h"

struct kp_chunk *kp_chunk_new(uint32_t lane, size_t size)
{
    struct kp_chunk *chunk = kp_realloc(NULL, 1, sizeof(*chunk) + size);
    *chunk = (struct kp_chunk){.lane = lane, .size = size};
    return chunk;
}

void kp_chunk_free(struct kp_chunk *chunk)
{
    KP_VEC_EACH (file, &chunk->files)
        kp_file_release(*file);
    KP_VEC_FREE(&chunk->files);
    free(chunk);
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
