// SPE records come by the million and cost little to decode, so they have a faster merge than that
// of collect/runs.h: a loser tree over the fixed set of buffers, which has no branch to mispredict.
// Decoding and merging take 30% less time with it, from 8 buffers up.
#include "spe/trace.h"

#include "base/memory.h"
#include "spe/ahead.h"

// Records are decoded in blocks, which together should stay in the cache.
enum {
    BLOCKS_RECORDS = 1024,
    LEAST_BLOCK_RECORDS = 32,
    MOST_BLOCK_RECORDS = 256,
};

#define NEVER UINT64_MAX

// Where the merge is in a queue.
struct cursor {
    const struct kp_spe_digest *next;
    const struct kp_spe_digest *end;
    uint64_t following; // the rank of the record after `next`
};

// A record's rank is its time above its queue's number, so that one comparison orders two queues.
// Times count from `epoch`, and those too far from it rank as the nearest that is not.
struct ranking {
    uint64_t epoch;
    uint64_t most; // after `epoch`
    unsigned queue_bits;
};

struct kp_spe_trace {
    uint32_t queue_count;
    struct kp_spe_queue *queues;
    struct kp_spe_block *blocks;
    struct cursor *cursors;
    struct ranking ranking;
    // A tournament of the queues' next records: each node keeps the rank that lost its match. Node
    // 1 is the final. A queue without a record ranks NEVER.
    uint64_t *losers;
    uint64_t winner; // its block may be spent
    bool woken;
    struct kp_spe_damage damage;
    kp_spe_filter *keeps; // or NULL
    void *filter_context;
    struct kp_spe_merged merged; // unless it reads ahead

    // While there is a task that reads ahead, all the above is that task's.
    struct kp_spe_ahead *ahead;        // or NULL
    const struct kp_spe_merged *block; // the last that it gave, or NULL
    size_t given;                      // of its records
    uint64_t left_open;                // records, at the end
};

struct kp_spe_trace *kp_spe_trace_new(uint32_t buffer_count, kp_spe_fetch *fetch, void *context)
{
    struct kp_spe_trace *trace = KP_NEW(struct kp_spe_trace);
    trace->queue_count = buffer_count;
    trace->queues = kp_alloc(buffer_count, sizeof(*trace->queues));
    trace->blocks = kp_alloc(buffer_count, sizeof(*trace->blocks));
    trace->cursors = kp_alloc(buffer_count, sizeof(*trace->cursors));
    trace->losers = kp_alloc(buffer_count, sizeof(*trace->losers));
    trace->woken = true;
    while (buffer_count >> trace->ranking.queue_bits)
        trace->ranking.queue_bits++;
    trace->ranking.most = (NEVER >> trace->ranking.queue_bits) - 1;
    for (uint32_t i = 0; i < buffer_count; i++) {
        size_t share = BLOCKS_RECORDS / buffer_count;
        trace->queues[i] = (struct kp_spe_queue){.fetch = fetch, .context = context, .buffer = i};
        trace->blocks[i].room.count =
            KP_MIN(KP_MAX(share, LEAST_BLOCK_RECORDS), MOST_BLOCK_RECORDS);
    }
    return trace;
}

void kp_spe_trace_free(struct kp_spe_trace *trace)
{
    if (!trace)
        return;
    if (trace->ahead)
        kp_spe_ahead_free(trace->ahead);
    for (uint32_t i = 0; i < trace->queue_count; i++)
        free(trace->blocks[i].memory);
    free(trace->merged.wholes);
    free(trace->blocks);
    free(trace->cursors);
    free(trace->queues);
    free(trace->losers);
    free(trace);
}

static inline uint64_t rank_of(struct ranking ranking, uint64_t time, size_t queue)
{
    uint64_t since = time - ranking.epoch;
    if (__builtin_expect(time < ranking.epoch || since > ranking.most, 0))
        since = time < ranking.epoch ? 0 : ranking.most;
    return since << ranking.queue_bits | queue;
}

// The least rank of the records that must wait: those after `until`, and those too far from the
// epoch, until that has moved.
static uint64_t rank_after(struct ranking ranking, uint64_t until)
{
    if (until < ranking.epoch)
        return 0;
    return (KP_MIN(until - ranking.epoch, ranking.most - 1) + 1) << ranking.queue_bits;
}

static inline size_t queue_of(struct ranking ranking, uint64_t rank)
{
    return rank & ((UINT64_C(1) << ranking.queue_bits) - 1);
}

// At a block's last record it is of no use, and what lies after the block will do.
static inline void look_ahead(struct ranking ranking, struct cursor *cursor, size_t queue)
{
    cursor->following = rank_of(ranking, cursor->next[1].time, queue);
}

static void refill(struct kp_spe_trace *trace, size_t queue)
{
    struct cursor *cursor = &trace->cursors[queue];
    if (cursor->next == cursor->end) {
        struct kp_spe_block *block = &trace->blocks[queue];
        kp_spe_queue_fill(&trace->queues[queue], block);
        cursor->next = block->first;
        cursor->end = block->end;
        trace->damage.bad_bytes += block->damage.bad_bytes;
        trace->damage.damaged += block->damage.damaged;
        trace->damage.unfinished += block->damage.unfinished;
    }
}

static uint64_t head_of(struct kp_spe_trace *trace, size_t queue)
{
    struct cursor *cursor = &trace->cursors[queue];
    if (cursor->next == cursor->end)
        return NEVER;
    look_ahead(trace->ranking, cursor, queue);
    return rank_of(trace->ranking, cursor->next->time, queue);
}

// Plays `rank`, the new one of the queue that won last, up the tree from that queue's `leaf`.
static inline uint64_t replay(uint64_t *losers, size_t leaf, uint64_t rank)
{
    for (size_t node = leaf / 2; node > 0; node /= 2) {
        // Which queue comes next is anyone's guess, so there is no branch.
        uint64_t other = losers[node], least = KP_MIN(other, rank);
        losers[node] = other ^ rank ^ least;
        rank = least;
    }
    return rank;
}

static void rebuild_tree(struct kp_spe_trace *trace)
{
    size_t count = trace->queue_count;
    trace->ranking.epoch = NEVER;
    for (const struct cursor *cursor = trace->cursors; cursor < trace->cursors + count; cursor++) {
        if (cursor->next != cursor->end)
            trace->ranking.epoch = KP_MIN(trace->ranking.epoch, cursor->next->time);
    }
    KP_AUTO_FREE uint64_t *winners = kp_alloc(2 * count, sizeof(*winners));
    for (size_t i = 0; i < count; i++)
        winners[count + i] = head_of(trace, i);
    for (size_t node = count - 1; node > 0; node--) {
        winners[node] = KP_MIN(winners[2 * node], winners[2 * node + 1]);
        trace->losers[node] = KP_MAX(winners[2 * node], winners[2 * node + 1]);
    }
    trace->winner = winners[1];
}

void kp_spe_trace_wake(struct kp_spe_trace *trace)
{
    trace->woken = true;
}

static void find_winner(struct kp_spe_trace *trace)
{
    struct ranking ranking = trace->ranking;
    if (trace->woken) {
        for (size_t queue = 0; queue < trace->queue_count; queue++)
            refill(trace, queue);
    } else if (trace->winner != NEVER) {
        size_t queue = queue_of(ranking, trace->winner);
        refill(trace, queue);
        trace->winner = replay(trace->losers, trace->queue_count + queue, head_of(trace, queue));
    }
    if (trace->woken ||
        (trace->winner != NEVER && trace->winner >> ranking.queue_bits == ranking.most))
        rebuild_tree(trace);
    trace->woken = false;
}

// Its queue's block will be filled again before the record is used.
static void keep_whole(struct kp_spe_merged *merged, size_t at, const struct kp_spe_digest *record)
{
    if (!merged->wholes)
        merged->wholes = kp_realloc(NULL, KP_SPE_MERGED_RECORDS, sizeof(*merged->wholes));
    merged->wholes[at] = *record->whole;
    merged->records[at] = *record;
    merged->records[at].whole = &merged->wholes[at];
}

// Adds records until there are `most`, or a queue's block is spent. Returns whether it added any.
static bool merge_some(struct kp_spe_trace *trace, uint64_t until, struct kp_spe_merged *merged,
                       size_t most)
{
    size_t first = merged->count, count = first, queue_count = trace->queue_count;
    bool is_handed_over = merged != &trace->merged;
    find_winner(trace);

    const struct ranking ranking = trace->ranking;
    uint64_t winner = trace->winner, *losers = trace->losers;
    struct cursor *cursors = trace->cursors;
    for (uint64_t limit = rank_after(ranking, until); count < most && winner < limit;) {
        size_t queue = queue_of(ranking, winner);
        struct cursor *cursor = &cursors[queue];
        const struct kp_spe_digest *record = cursor->next;
        if (__builtin_expect(record->kind & KP_SPE_UNUSUAL, 0))
            keep_whole(merged, count, record);
        else if (is_handed_over)
            kp_stream_write(&merged->records[count], record, sizeof(*record));
        else
            merged->records[count] = *record;
        merged->buffers[count++] = (uint32_t)queue;
        if (++cursor->next == cursor->end)
            break;
        winner = replay(losers, queue_count + queue, cursor->following);
        look_ahead(ranking, cursor, queue);
    }
    trace->winner = winner;
    merged->count = count;
    return count > first;
}

static void merge(struct kp_spe_trace *trace, uint64_t until, struct kp_spe_merged *merged,
                  size_t most)
{
    merged->count = 0;
    for (bool has_more = trace->queue_count > 0; has_more && merged->count < most;)
        has_more = merge_some(trace, until, merged, most);
    merged->damage = trace->damage;
}

static void merge_ahead(void *trace, struct kp_spe_merged *merged)
{
    merge(trace, NEVER, merged, KP_SPE_MERGED_RECORDS);
}

void kp_spe_trace_read_ahead(struct kp_spe_trace *trace)
{
    trace->ahead = kp_spe_ahead_start(merge_ahead, trace);
}

void kp_spe_trace_filter(struct kp_spe_trace *trace, kp_spe_filter *keeps, void *context)
{
    trace->keeps = keeps;
    trace->filter_context = context;
}

// Returns whether that left any.
static bool filter(const struct kp_spe_trace *trace, struct kp_spe_merged *merged)
{
    size_t kept = 0;
    for (size_t i = 0; i < merged->count; i++) {
        if (trace->keeps(trace->filter_context, &merged->records[i])) {
            merged->records[kept] = merged->records[i];
            merged->buffers[kept++] = merged->buffers[i];
        }
    }
    merged->count = kept;
    return kept > 0;
}

static void take_block(struct kp_spe_trace *trace, uint64_t until, size_t most)
{
    trace->given = 0;
    if (!trace->ahead) {
        do
            merge(trace, until, &trace->merged, KP_MIN(most, KP_SPE_MERGED_RECORDS));
        while (trace->keeps && trace->merged.count > 0 && !filter(trace, &trace->merged));
        trace->block = &trace->merged;
    } else if (!trace->block || trace->block->count > 0) {
        trace->block = kp_spe_ahead_next(trace->ahead);
    }
}

struct kp_spe_run kp_spe_trace_next(struct kp_spe_trace *trace, uint64_t until, size_t most)
{
    if (!trace->block || trace->given == trace->block->count)
        take_block(trace, until, most);
    const struct kp_spe_merged *block = trace->block;
    size_t first = trace->given, count = KP_MIN(most, block->count - first);
    trace->given += count;
    return (struct kp_spe_run){block->records + first, block->buffers + first, count};
}

void kp_spe_trace_finish(struct kp_spe_trace *trace)
{
    for (uint32_t i = 0; i < trace->queue_count; i++)
        trace->left_open += kp_spe_decoder_restart(&trace->queues[i].decoder, 0);
}

struct kp_spe_damage kp_spe_trace_damage(const struct kp_spe_trace *trace)
{
    struct kp_spe_damage damage = trace->block ? trace->block->damage : (struct kp_spe_damage){0};
    damage.unfinished += trace->left_open;
    return damage;
}

void kp_spe_trace_filling(struct kp_spe_trace *trace, void *array, size_t from, size_t to,
                          size_t size)
{
    uintptr_t start = (uintptr_t)array;
    uintptr_t entered = (start + to) / KP_SPE_STRETCH_BYTES * KP_SPE_STRETCH_BYTES;
    uintptr_t next = entered + KP_SPE_STRETCH_BYTES;
    if (trace->ahead && (from == 0 || entered > start + from) &&
        next + KP_SPE_STRETCH_BYTES <= start + size)
        kp_spe_ahead_fault_in(trace->ahead, (char *)array + (next - start));
}
