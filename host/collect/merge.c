#include "collect/merge.h"

static const struct perf_event_header *next_of(const struct kp_merge_queue *queue)
{
    return (const struct perf_event_header *)(queue->chunks.first->bytes + queue->offset);
}

static uint64_t next_time(const struct kp_merge *merge, const struct kp_merge_queue *queue)
{
    return merge->time_of(next_of(queue), merge->context);
}

void kp_merge_add(struct kp_merge *merge, struct kp_chunks *chunks)
{
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks));) {
        while (merge->queues.count <= chunk->queue)
            KP_VEC_PUSH(&merge->queues, KP_NEW(struct kp_merge_queue));
        struct kp_merge_queue *queue = merge->queues.items[chunk->queue];
        kp_chunks_push(&queue->chunks, chunk);
        if (queue->chunks.first == chunk)
            kp_runs_add(&merge->runs, &queue->run, next_time(merge, queue));
    }
}

static void free_spent(struct kp_merge *merge)
{
    if (merge->spent)
        kp_chunk_free(merge->spent);
    merge->spent = NULL;
}

const struct perf_event_header *kp_merge_next(struct kp_merge *merge, uint64_t watermark_ns)
{
    free_spent(merge);
    const struct kp_run_head *head = kp_runs_earliest(&merge->runs);
    if (!head || head->time_ns >= watermark_ns)
        return NULL;

    struct kp_merge_queue *queue = KP_CONTAINER(head->run, struct kp_merge_queue, run);
    const struct perf_event_header *record = next_of(queue);
    queue->offset += record->size;
    if (queue->offset == queue->chunks.first->size) {
        merge->spent = kp_chunks_pop(&queue->chunks);
        queue->offset = 0;
    }
    if (queue->chunks.first)
        kp_runs_advance(&merge->runs, next_time(merge, queue));
    else
        kp_runs_remove_earliest(&merge->runs);
    return record;
}

void kp_merge_clear(struct kp_merge *merge)
{
    free_spent(merge);
    KP_VEC_EACH (queue, &merge->queues) {
        kp_chunks_free(&(*queue)->chunks);
        free(*queue);
    }
    KP_VEC_FREE(&merge->queues);
    kp_runs_free(&merge->runs);
}
