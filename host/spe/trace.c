#include "spe/trace.h"

#include "base/memory.h"
#include "spe/decoder.h"

// Records are decoded in blocks, which together should stay in the cache.
enum {
    BLOCKS_RECORDS = 512,
    LEAST_BLOCK_RECORDS = 32,
    MOST_BLOCK_RECORDS = 256,
};

struct lane {
    struct kp_spe_decoder decoder;
    struct kp_spe_piece piece; // what is left of it
    size_t switches_passed;
    bool in_fragment;      // the next record may be the rest of one that was overwritten
    uint64_t repeat_ticks; // unless 0, records up to this time have been given before
    uint64_t last_ticks;
    uint64_t last_time;

    struct kp_spe_record *block; // made at first use
    struct kp_spe_record *next;
    struct kp_spe_record *end;
};

#define NEVER UINT64_MAX

// The next record of a lane.
struct head {
    uint64_t time; // NEVER if it has none
    uint64_t lane;
};

struct kp_spe_trace {
    kp_spe_fetch *fetch;
    void *context;
    uint32_t lane_count;
    struct lane *lanes;
    size_t block_records;
    // A tournament of the lanes: each node keeps the loser of its match. Node 1 is the final.
    struct head *losers;
    struct head winner; // its block may be spent
    bool woken;
    struct kp_spe_trace_totals totals;
};

struct kp_spe_trace *kp_spe_trace_new(uint32_t buffer_count, kp_spe_fetch *fetch, void *context)
{
    struct kp_spe_trace *trace = KP_NEW(struct kp_spe_trace);
    size_t share = BLOCKS_RECORDS / KP_MAX(buffer_count, 1);
    *trace = (struct kp_spe_trace){
        .fetch = fetch,
        .context = context,
        .lane_count = buffer_count,
        .lanes = kp_alloc(buffer_count, sizeof(struct lane)),
        .block_records = KP_MIN(KP_MAX(share, LEAST_BLOCK_RECORDS), MOST_BLOCK_RECORDS),
        .losers = kp_alloc(buffer_count, sizeof(struct head)),
        .woken = true,
    };
    return trace;
}

void kp_spe_trace_free(struct kp_spe_trace *trace)
{
    if (!trace)
        return;
    for (uint32_t i = 0; i < trace->lane_count; i++)
        free(trace->lanes[i].block);
    free(trace->lanes);
    free(trace->losers);
    free(trace);
}

static bool take_piece(struct kp_spe_trace *trace, struct lane *lane)
{
    struct kp_spe_piece *piece = &lane->piece;
    if (!trace->fetch(trace->context, (uint32_t)(lane - trace->lanes), piece)) {
        *piece = (struct kp_spe_piece){0};
        return false;
    }
    if (piece->starts_snapshot || piece->offset != lane->decoder.offset)
        trace->totals.unfinished += kp_spe_decoder_restart(&lane->decoder, piece->offset);
    if (piece->starts_snapshot) {
        lane->in_fragment = true;
        lane->repeat_ticks = lane->last_ticks;
    }
    return true;
}

// Decodes up to the piece's next break at most.
static size_t decode_block(struct kp_spe_trace *trace, struct lane *lane)
{
    struct kp_spe_piece *piece = &lane->piece;
    struct kp_spe_decoder *decoder = &lane->decoder;
    for (; piece->break_count && *piece->breaks <= decoder->offset; piece->break_count--) {
        if (*piece->breaks++ == decoder->offset)
            trace->totals.unfinished += kp_spe_decoder_restart(decoder, decoder->offset);
    }
    size_t size = piece->size;
    bool breaks = piece->break_count && *piece->breaks - decoder->offset <= size;
    const uint8_t *start = piece->bytes;
    const uint8_t *end = start + (breaks ? *piece->breaks - decoder->offset : size);
    uint64_t bad_before = decoder->bad_bytes;
    size_t count = kp_spe_decode(decoder, &piece->bytes, end, lane->block,
                                 lane->in_fragment ? 1 : trace->block_records);
    piece->size -= (size_t)(piece->bytes - start);
    if (breaks && piece->bytes == end)
        trace->totals.unfinished += kp_spe_decoder_restart(decoder, decoder->offset);

    // A fragment can read as several records, of which none is sound.
    if (lane->in_fragment && (count == 0 || lane->block->damaged))
        return 0;
    lane->in_fragment = false;
    trace->totals.bad_bytes += decoder->bad_bytes - bad_before;
    return count;
}

// The last switch at or before that time, or NULL. The next time is mostly a little later.
static const struct kp_spe_switch *switch_at(struct lane *lane, uint64_t time_ns)
{
    const struct kp_spe_switch *switches = lane->piece.switches;
    size_t count = lane->piece.switch_count, passed = lane->switches_passed;
    if (passed > count || (passed > 0 && switches[passed - 1].time_ns > time_ns) ||
        (passed < count && switches[passed].time_ns <= time_ns)) {
        passed = 0;
        for (size_t high = count; passed < high;) {
            size_t middle = passed + (high - passed) / 2;
            if (switches[middle].time_ns <= time_ns)
                passed = middle + 1;
            else
                high = middle;
        }
        lane->switches_passed = passed;
    }
    return passed ? &switches[passed - 1] : NULL;
}

static inline void find_thread(struct lane *lane, const struct kp_spe_piece *piece,
                               struct kp_spe_record *record)
{
    bool is_timed = piece->switch_count && piece->clock && kp_spe_has(record, KP_SPE_TICKS);
    const struct kp_spe_switch *running = is_timed ? switch_at(lane, record->time) : NULL;
    record->tid = running ? running->tid : piece->owner;
    if (kp_spe_has(record, KP_SPE_CONTEXT) && !piece->foreign_contexts)
        record->tid = (pid_t)record->values[KP_SPE_CONTEXT];
    record->pid = running && running->tid == record->tid ? running->pid : -1;
}

static void complete_block(struct kp_spe_trace *trace, struct lane *lane)
{
    // Copies, which the stores to records cannot change.
    const struct kp_spe_piece copy = lane->piece, *piece = &copy;
    const struct kp_spe_clock clock = piece->clock ? *piece->clock : KP_SPE_SAME_CLOCK;
    for (; lane->repeat_ticks && lane->next < lane->end; lane->next++) {
        if (lane->next->values[KP_SPE_TICKS] > lane->repeat_ticks) {
            lane->repeat_ticks = 0;
            break;
        }
    }
    uint64_t latest = piece->latest_ns ? piece->latest_ns : NEVER - 1;
    uint32_t buffer = (uint32_t)(lane - trace->lanes);
    for (struct kp_spe_record *record = lane->next; record < lane->end; record++) {
        if (kp_spe_has(record, KP_SPE_TICKS)) {
            uint64_t ticks = lane->last_ticks = record->values[KP_SPE_TICKS];
            uint64_t time = kp_spe_clock_ns(&clock, ticks);
            lane->last_time = KP_MIN(time, latest);
        }
        record->time = lane->last_time;
        record->buffer = buffer;
        find_thread(lane, piece, record);
        trace->totals.damaged += record->damaged;
    }
}

// Returns whether the lane has records again.
static bool refill(struct kp_spe_trace *trace, struct lane *lane)
{
    while (lane->next == lane->end) {
        if (lane->piece.size == 0 && !take_piece(trace, lane))
            return false;
        if (!lane->block)
            lane->block = kp_alloc(trace->block_records, sizeof(*lane->block));
        lane->next = lane->block;
        lane->end = lane->block + decode_block(trace, lane);
        complete_block(trace, lane);
    }
    return true;
}

static struct head head_of(struct kp_spe_trace *trace, size_t number)
{
    struct lane *lane = &trace->lanes[number];
    return (struct head){refill(trace, lane) ? lane->next->time : NEVER, number};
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
    struct lane *lanes = trace->lanes;
    for (until = KP_MIN(until, NEVER - 1); count < room && winner.time <= until;) {
        struct lane *lane = &lanes[winner.lane];
        records[count++] = lane->next++;
        // Refilling now would overwrite records that the caller has yet to see.
        if (lane->next == lane->end)
            break;
        __builtin_prefetch(lane->next + 1);
        winner = replay(losers, lane_count, (struct head){lane->next->time, winner.lane});
    }
    trace->winner = winner;
    return count;
}

void kp_spe_trace_finish(struct kp_spe_trace *trace)
{
    for (uint32_t i = 0; i < trace->lane_count; i++)
        trace->totals.unfinished += kp_spe_decoder_restart(&trace->lanes[i].decoder, 0);
}

struct kp_spe_trace_totals kp_spe_trace_totals(const struct kp_spe_trace *trace)
{
    return trace->totals;
}
