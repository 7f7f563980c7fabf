#include "spe/lane.h"

#include "base/memory.h"

static bool take_piece(struct kp_spe_lane *lane, struct kp_spe_block *block)
{
    struct kp_spe_piece *piece = &lane->piece;
    if (!lane->fetch(lane->context, lane->buffer, piece)) {
        *piece = (struct kp_spe_piece){0};
        return false;
    }
    if (piece->starts_snapshot || piece->offset != lane->decoder.offset)
        block->damage.unfinished += kp_spe_decoder_restart(&lane->decoder, piece->offset);
    if (piece->starts_snapshot) {
        lane->in_fragment = true;
        lane->repeat_ticks = lane->last_ticks;
    }
    return true;
}

// Decodes up to the piece's next break at most.
static size_t decode_block(struct kp_spe_lane *lane, struct kp_spe_block *block)
{
    struct kp_spe_piece *piece = &lane->piece;
    struct kp_spe_decoder *decoder = &lane->decoder;
    for (; piece->break_count && *piece->breaks <= decoder->offset; piece->break_count--) {
        if (*piece->breaks++ == decoder->offset)
            block->damage.unfinished += kp_spe_decoder_restart(decoder, decoder->offset);
    }
    size_t size = piece->size;
    bool breaks = piece->break_count && *piece->breaks - decoder->offset <= size;
    const uint8_t *start = piece->bytes;
    const uint8_t *end = start + (breaks ? *piece->breaks - decoder->offset : size);
    uint64_t bad_before = decoder->bad_bytes;
    size_t count = kp_spe_decode(decoder, &piece->bytes, end, block->records,
                                 lane->in_fragment ? 1 : block->room);
    piece->size -= (size_t)(piece->bytes - start);
    if (breaks && piece->bytes == end)
        block->damage.unfinished += kp_spe_decoder_restart(decoder, decoder->offset);

    // A fragment can read as several records, of which none is sound.
    if (lane->in_fragment && (count == 0 || block->records->damaged))
        return 0;
    lane->in_fragment = false;
    block->damage.bad_bytes += decoder->bad_bytes - bad_before;
    return count;
}

// The last switch at or before that time, or NULL. The next time is mostly a little later.
static const struct kp_spe_switch *switch_at(struct kp_spe_lane *lane, uint64_t time_ns)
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

static inline void find_thread(struct kp_spe_lane *lane, const struct kp_spe_piece *piece,
                               struct kp_spe_record *record)
{
    bool is_timed = piece->switch_count && piece->clock && kp_spe_has(record, KP_SPE_TICKS);
    const struct kp_spe_switch *running = is_timed ? switch_at(lane, record->time) : NULL;
    record->tid = running ? running->tid : piece->owner;
    if (kp_spe_has(record, KP_SPE_CONTEXT) && !piece->foreign_contexts)
        record->tid = (pid_t)record->values[KP_SPE_CONTEXT];
    record->pid = running && running->tid == record->tid ? running->pid : -1;
}

static void complete_block(struct kp_spe_lane *lane, struct kp_spe_block *block)
{
    // Copies, which the stores to records cannot change.
    const struct kp_spe_piece copy = lane->piece, *piece = &copy;
    const struct kp_spe_clock clock = piece->clock ? *piece->clock : KP_SPE_SAME_CLOCK;
    for (; lane->repeat_ticks && block->first < block->end; block->first++) {
        if (block->first->values[KP_SPE_TICKS] > lane->repeat_ticks) {
            lane->repeat_ticks = 0;
            break;
        }
    }
    uint64_t latest = piece->latest_ns ? piece->latest_ns : UINT64_MAX - 1;
    uint32_t buffer = lane->buffer;
    for (struct kp_spe_record *record = block->first; record < block->end; record++) {
        if (kp_spe_has(record, KP_SPE_TICKS)) {
            uint64_t ticks = lane->last_ticks = record->values[KP_SPE_TICKS];
            uint64_t time = kp_spe_clock_ns(&clock, ticks);
            lane->last_time = KP_MIN(time, latest);
        }
        record->time = lane->last_time;
        record->buffer = buffer;
        find_thread(lane, piece, record);
        block->damage.damaged += record->damaged;
    }
}

void kp_spe_lane_fill(struct kp_spe_lane *lane, struct kp_spe_block *block)
{
    block->first = block->end = block->records;
    block->damage = (struct kp_spe_damage){0};
    while (block->first == block->end && (lane->piece.size > 0 || take_piece(lane, block))) {
        if (!block->records)
            block->records = kp_alloc(block->room, sizeof(*block->records));
        block->first = block->records;
        block->end = block->records + decode_block(lane, block);
        complete_block(lane, block);
    }
}
