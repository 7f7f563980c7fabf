#include "formats/perfdata/order.h"

static bool is_before(const struct kp_run_head *a, const struct kp_run_head *b)
{
    return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->number < b->number;
}

static void free_run(struct kp_order *order, struct kp_run *run)
{
    if (!run)
        return;
    order->bytes -= sizeof(*run) + run->records.count * sizeof(struct kp_ordered);
    if (--run->block->runs == 0)
        order->bytes -= KP_BLOCK_BYTES;
    kp_block_release(run->block);
    KP_VEC_FREE(&run->records);
    free(run);
}

static void open_run(struct kp_order *order, struct kp_block *block, struct kp_input *input,
                     uint64_t time_ns)
{
    struct kp_run *run = order->open = KP_NEW(struct kp_run);
    *run = (struct kp_run){.block = block, .input = input};
    block->references++;
    order->bytes += sizeof(*run) + (block->runs++ ? 0 : KP_BLOCK_BYTES);

    struct kp_run_head head = {time_ns, order->run_count++, run};
    KP_VEC_PUSH(&order->heap, head);
    struct kp_run_head *heap = order->heap.items;
    size_t at = order->heap.count - 1;
    for (; at > 0 && is_before(&head, &heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = head;
}

void kp_order_add(struct kp_order *order, struct kp_block *block, struct kp_input *input,
                  const struct kp_ordered *record)
{
    const struct kp_run *open = order->open;
    if (!open || open->block != block ||
        open->records.items[open->records.count - 1].time_ns > record->time_ns)
        open_run(order, block, input, record->time_ns);
    KP_VEC_PUSH(&order->open->records, *record);
    order->bytes += sizeof(*record);
}

static void replace_earliest(struct kp_order *order, struct kp_run_head head)
{
    struct kp_run_head *heap = order->heap.items;
    size_t at = 0;
    for (size_t child = 1; child < order->heap.count; child = 2 * at + 1) {
        child += child + 1 < order->heap.count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &head))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = head;
}

bool kp_order_next(struct kp_order *order, uint64_t watermark_ns, struct kp_ordered *record,
                   struct kp_input **input)
{
    free_run(order, order->spent);
    order->spent = NULL;
    if (order->heap.count == 0 || order->heap.items[0].time_ns > watermark_ns)
        return false;
    struct kp_run_head head = order->heap.items[0];
    struct kp_run *run = head.run;
    *record = run->records.items[run->next++];
    *input = run->input;
    if (run->next < run->records.count) {
        head.time_ns = run->records.items[run->next].time_ns;
    } else {
        order->spent = run;
        order->open = order->open == run ? NULL : order->open;
        head = order->heap.items[--order->heap.count];
    }
    replace_earliest(order, head);
    return true;
}

void kp_order_free(struct kp_order *order)
{
    free_run(order, order->spent);
    KP_VEC_EACH (head, &order->heap)
        free_run(order, head->run);
    KP_VEC_FREE(&order->heap);
}
