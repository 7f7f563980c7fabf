#include "collect/merge.h"

static const struct perf_event_header *next_of(const struct kp_merge_queue *queue)
{
    return (const struct perf_event_header *)(queue->chunks.first->bytes + queue->offset);
}

static struct kp_merge_head head_of(const struct kp_merge *merge, uint32_t queue)
{
    const struct perf_event_header *record = next_of(&merge->queues.items[queue]);
    return (struct kp_merge_head){merge->time_of(record, merge->context), queue};
}

static void insert(struct kp_merge *merge, struct kp_merge_head head)
{
    KP_VEC_PUSH(&merge->heap, head);
    struct kp_merge_head *heap = merge->heap.items;
    size_t at = merge->heap.count - 1;
    for (; at > 0 && heap[(at - 1) / 2].time_ns > head.time_ns; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = head;
}

static void replace_earliest(struct kp_merge *merge, struct kp_merge_head head)
{
    struct kp_merge_head *heap = merge->heap.items;
    size_t at = 0;
    for (size_t child = 1; child < merge->heap.count; child = 2 * at + 1) {
        if (child + 1 < merge->heap.count && heap[child + 1].time_ns < heap[child].time_ns)
            child++;
        if (heap[child].time_ns >= head.time_ns)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = head;
}

void kp_merge_add(struct kp_merge *merge, struct kp_chunks *chunks)
{
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks));) {
        while (merge->queues.count <= chunk->queue)
            KP_VEC_PUSH(&merge->queues, (struct kp_merge_queue){0});
        struct kp_merge_queue *queue = &merge->queues.items[chunk->queue];
        kp_chunks_push(&queue->chunks, chunk);
        if (queue->chunks.first == chunk)
            insert(merge, head_of(merge, chunk->queue));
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
    if (merge->heap.count == 0 || merge->heap.items[0].time_ns >= watermark_ns)
        return NULL;

    uint32_t index = merge->heap.items[0].queue;
    struct kp_merge_queue *queue = &merge->queues.items[index];
    const struct perf_event_header *record = next_of(queue);
    queue->offset += record->size;
    if (queue->offset == queue->chunks.first->size) {
        merge->spent = kp_chunks_pop(&queue->chunks);
        queue->offset = 0;
    }
    replace_earliest(merge, queue->chunks.first ? head_of(merge, index)
                                                : merge->heap.items[--merge->heap.count]);
    return record;
}

void kp_merge_clear(struct kp_merge *merge)
{
    free_spent(merge);
    KP_VEC_EACH (queue, &merge->queues)
        kp_chunks_free(&queue->chunks);
    KP_VEC_FREE(&merge->queues);
    KP_VEC_FREE(&merge->heap);
}
