#include "formats/perfdata/order.h"

#define PREFETCHED_RECORDS 3

struct kp_stored_run {
    struct kp_run run;
    struct kp_block *block; // held
    struct kp_input *input;
    KP_VEC(struct kp_ordered) records;
    size_t next;
};

static struct kp_stored_run *run_of(const struct kp_run_head *head)
{
    return KP_CONTAINER(head->run, struct kp_stored_run, run);
}

static void free_run(struct kp_order *order, struct kp_stored_run *run)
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
    struct kp_stored_run *run = order->open = KP_NEW(struct kp_stored_run);
    *run = (struct kp_stored_run){.block = block, .input = input};
    block->references++;
    order->bytes += sizeof(*run) + (block->runs++ ? 0 : KP_BLOCK_BYTES);
    order->runs.is_stable = true;
    kp_runs_add(&order->runs, &run->run, time_ns);
}

void kp_order_add(struct kp_order *order, struct kp_block *block, struct kp_input *input,
                  const struct kp_ordered *record)
{
    const struct kp_stored_run *open = order->open;
    if (!open || open->block != block ||
        open->records.items[open->records.count - 1].time_ns > record->time_ns)
        open_run(order, block, input, record->time_ns);
    KP_VEC_PUSH(&order->open->records, *record);
    order->bytes += sizeof(*record);
}

bool kp_order_next(struct kp_order *order, uint64_t watermark_ns, struct kp_ordered *record,
                   struct kp_input **input)
{
    free_run(order, order->spent);
    order->spent = NULL;
    const struct kp_run_head *head = kp_runs_earliest(&order->runs);
    if (!head || head->time_ns > watermark_ns)
        return false;
    struct kp_stored_run *run = run_of(head);
    *record = run->records.items[run->next++];
    *input = run->input;
    if (run->next + PREFETCHED_RECORDS < run->records.count)
        kp_prefetch_record(run->records.items[run->next + PREFETCHED_RECORDS].bytes);
    if (run->next < run->records.count) {
        kp_runs_advance(&order->runs, run->records.items[run->next].time_ns);
    } else {
        order->spent = run;
        order->open = order->open == run ? NULL : order->open;
        kp_runs_remove_earliest(&order->runs);
    }
    return true;
}

void kp_order_free(struct kp_order *order)
{
    free_run(order, order->spent);
    KP_VEC_EACH (head, &order->runs.heap)
        free_run(order, run_of(head));
    kp_runs_free(&order->runs);
}
