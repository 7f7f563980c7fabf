#include "collect/order.h"

static const struct perf_event_header *next_of(const struct kp_order_lane *lane)
{
    return (const struct perf_event_header *)(lane->chunks.first->bytes + lane->offset);
}

static struct kp_order_head head_of(const struct kp_order *order, uint32_t lane)
{
    const struct perf_event_header *record = next_of(&order->lanes.items[lane]);
    return (struct kp_order_head){order->time_of(record, order->context), lane};
}

static void insert(struct kp_order *order, struct kp_order_head head)
{
    KP_VEC_PUSH(&order->heap, head);
    struct kp_order_head *heap = order->heap.items;
    size_t at = order->heap.count - 1;
    for (; at > 0 && heap[(at - 1) / 2].time_ns > head.time_ns; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = head;
}

static void replace_earliest(struct kp_order *order, struct kp_order_head head)
{
    struct kp_order_head *heap = order->heap.items;
    size_t at = 0;
    for (size_t child = 1; child < order->heap.count; child = 2 * at + 1) {
        if (child + 1 < order->heap.count && heap[child + 1].time_ns < heap[child].time_ns)
            child++;
        if (heap[child].time_ns >= head.time_ns)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = head;
}

void kp_order_add(struct kp_order *order, struct kp_chunks *chunks)
{
    for (struct kp_chunk *chunk; (chunk = kp_chunks_pop(chunks));) {
        while (order->lanes.count <= chunk->lane)
            KP_VEC_PUSH(&order->lanes, (struct kp_order_lane){0});
        struct kp_order_lane *lane = &order->lanes.items[chunk->lane];
        kp_chunks_push(&lane->chunks, chunk);
        if (lane->chunks.first == chunk)
            insert(order, head_of(order, chunk->lane));
    }
}

static void free_spent(struct kp_order *order)
{
    if (order->spent)
        kp_chunk_free(order->spent);
    order->spent = NULL;
}

const struct perf_event_header *kp_order_next(struct kp_order *order, uint64_t horizon_ns)
{
    free_spent(order);
    if (order->heap.count == 0 || order->heap.items[0].time_ns >= horizon_ns)
        return NULL;

    uint32_t index = order->heap.items[0].lane;
    struct kp_order_lane *lane = &order->lanes.items[index];
    const struct perf_event_header *record = next_of(lane);
    lane->offset += record->size;
    if (lane->offset == lane->chunks.first->size) {
        order->spent = kp_chunks_pop(&lane->chunks);
        lane->offset = 0;
    }
    replace_earliest(order, lane->chunks.first ? head_of(order, index)
                                               : order->heap.items[--order->heap.count]);
    return record;
}

void kp_order_clear(struct kp_order *order)
{
    free_spent(order);
    KP_VEC_EACH (lane, &order->lanes)
        kp_chunks_free(&lane->chunks);
    KP_VEC_FREE(&order->lanes);
    KP_VEC_FREE(&order->heap);
}
