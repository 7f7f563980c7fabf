#include "spe/trace.h"

#include "base/memory.h"
#include "spe/ahead.h"

// Records are decoded in blocks, which together should stay in the cache.
enum {
    BLOCKS_RECORDS = 512,
    LEAST_BLOCK_RECORDS = 32,
    MOST_BLOCK_RECORDS = 256,
};

// Where the merge is in a lane.
struct cursor {
    const struct kp_spe_record *next;
    const struct kp_spe_record *end;
    struct kp_spe_block block; // unless it reads ahead
};

#define CACHE_LINE_BYTES 64
#define PREFETCH_BYTES (4 * sizeof(struct kp_spe_record))
#define NEVER UINT64_MAX

// The next record of a lane.
struct head {
    uint64_t time; // NEVER if it has none
    uint64_t lane;
};

struct kp_spe_trace {
    uint32_t lane_count;
    struct kp_spe_lane *lanes;
    struct cursor *cursors;
    struct kp_spe_ahead *ahead; // or NULL
    // A tournament of the lanes: each node keeps the loser of its match. Node 1 is the final.
    struct head *losers;
    struct head winner; // its block may be spent
    bool woken;
    struct kp_spe_damage damage;
};

struct kp_spe_trace *kp_spe_trace_new(uint32_t buffer_count, kp_spe_fetch *fetch, void *context)
{
    struct kp_spe_trace *trace = KP_NEW(struct kp_spe_trace);
    *trace = (struct kp_spe_trace){
        .lane_count = buffer_count,
        .lanes = kp_alloc(buffer_count, sizeof(struct kp_spe_lane)),
        .cursors = kp_alloc(buffer_count, sizeof(struct cursor)),
        .losers = kp_alloc(buffer_count, sizeof(struct head)),
        .woken = true,
    };
    for (uint32_t i = 0; i < buffer_count; i++) {
        size_t share = BLOCKS_RECORDS / buffer_count;
        trace->lanes[i] = (struct kp_spe_lane){.fetch = fetch, .context = context, .buffer = i};
        trace->cursors[i].block.room =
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
    for (uint32_t i = 0; i < trace->lane_count; i++)
        free(trace->cursors[i].block.records);
    free(trace->cursors);
    free(trace->lanes);
    free(trace->losers);
    free(trace);
}

void kp_spe_trace_read_ahead(struct kp_spe_trace *trace)
{
    trace->ahead = kp_spe_ahead_start(trace->lanes, trace->lane_count);
}

static struct head head_of(struct kp_spe_trace *trace, size_t lane)
{
    struct cursor *cursor = &trace->cursors[lane];
    if (cursor->next == cursor->end) {
        const struct kp_spe_block *block = &cursor->block;
        if (trace->ahead)
            block = kp_spe_ahead_next(trace->ahead, lane);
        else
            kp_spe_lane_fill(&trace->lanes[lane], &cursor->block);
        cursor->next = block->first;
        cursor->end = block->end;
        trace->damage.bad_bytes += block->damage.bad_bytes;
        trace->damage.damaged += block->damage.damaged;
        trace->damage.unfinished += block->damage.unfinished;
    }
    return (struct head){cursor->next != cursor->end ? cursor->next->time : NEVER, lane};
}

// Plays `head`, the new one of the lane that won last, up the tree. Which lane comes next is
// anyone's guess, so it does that without branches.
static inline struct head replay(struct head *losers, size_t lane_count, struct head head)
{
    for (size_t node = (lane_count + head.lane) / 2; node > 0; node /= 2) {
        struct head other = losers[node];
        uint64_t swaps = -(uint64_t)(other.time < head.time);
        struct head change = {(other.time ^ head.time) & swaps, (other.lane ^ head.lane) & swaps};
        losers[node] = (struct head){other.time ^ change.time, other.lane ^ change.lane};
        head = (struct head){head.time ^ change.time, head.lane ^ change.lane};
    }
    return head;
}

static void rebuild_tree(struct kp_spe_trace *trace)
{
    size_t count = trace->lane_count;
    KP_AUTO_FREE struct head *winners = kp_alloc(2 * count, sizeof(*winners));
    for (size_t i = 0; i < count; i++)
        winners[count + i] = head_of(trace, i);
    for (size_t node = count - 1; node > 0; node--) {
        bool right_wins = winners[2 * node + 1].time < winners[2 * node].time;
        winners[node] = winners[2 * node + right_wins];
        trace->losers[node] = winners[2 * node + !right_wins];
    }
    trace->winner = winners[1];
    trace->woken = false;
}

void kp_spe_trace_wake(struct kp_spe_trace *trace)
{
    trace->woken = true;
}

size_t kp_spe_trace_next(struct kp_spe_trace *trace, uint64_t until,
                         const struct kp_spe_record **records, size_t room)
{
    size_t count = 0, lane_count = trace->lane_count;
    if (lane_count == 0)
        return 0;
    if (trace->woken)
        rebuild_tree(trace);
    else if (trace->winner.time != NEVER)
        trace->winner = replay(trace->losers, lane_count, head_of(trace, trace->winner.lane));

    struct head winner = trace->winner, *losers = trace->losers;
    struct cursor *cursors = trace->cursors;
    for (until = KP_MIN(until, NEVER - 1); count < room && winner.time <= until;) {
        struct cursor *cursor = &cursors[winner.lane];
        records[count++] = cursor->next++;
        // Refilling now would overwrite records that the caller has yet to see.
        if (cursor->next == cursor->end)
            break;
        __builtin_prefetch((const char *)cursor->next + PREFETCH_BYTES);
        __builtin_prefetch((const char *)cursor->next + PREFETCH_BYTES + CACHE_LINE_BYTES);
        winner = replay(losers, lane_count, (struct head){cursor->next->time, winner.lane});
    }
    trace->winner = winner;
    return count;
}

void kp_spe_trace_finish(struct kp_spe_trace *trace)
{
    for (uint32_t i = 0; i < trace->lane_count; i++)
        trace->damage.unfinished += kp_spe_decoder_restart(&trace->lanes[i].decoder, 0);
}

struct kp_spe_damage kp_spe_trace_damage(const struct kp_spe_trace *trace)
{
    return trace->damage;
}
