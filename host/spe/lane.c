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
    struct kp_spe_room room = block->room;
    room.count = lane->in_fragment ? 1 : room.count;
    size_t count = kp_spe_decode(decoder, &piece->bytes, end, room);
    piece->size -= (size_t)(piece->bytes - start);
    if (breaks && piece->bytes == end)
        block->damage.unfinished += kp_spe_decoder_restart(decoder, decoder->offset);

    // A fragment can read as several records, of which none is sound.
    if (lane->in_fragment && (count == 0 || room.digests->kind & KP_SPE_DAMAGED))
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
                               struct kp_spe_digest *record)
{
    bool is_timed = piece->switch_count && piece->clock && kp_spe_digest_has(record, KP_SPE_TICKS);
    const struct kp_spe_switch *running = is_timed ? switch_at(lane, record->time) : NULL;
    if (!kp_spe_digest_has(record, KP_SPE_CONTEXT) || piece->foreign_contexts)
        record->tid = running ? running->tid : piece->owner;
    record->pid = running && running->tid == record->tid ? running->pid : -1;
}

static void complete_block(struct kp_spe_lane *lane, struct kp_spe_block *block)
{
    for (; lane->repeat_ticks && block->first < block->end; block->first++) {
        if (block->first->time > lane->repeat_ticks) {
            lane->repeat_ticks = 0;
            break;
        }
    }
    // Copies, which the stores to records cannot change.
    const struct kp_spe_piece piece = lane->piece;
    const struct kp_spe_clock clock = piece.clock ? *piece.clock : KP_SPE_SAME_CLOCK;
    uint64_t latest = piece.latest_ns ? piece.latest_ns : UINT64_MAX - 1;
    uint64_t ticks = lane->last_ticks, time = lane->last_time, damaged = 0;
    for (struct kp_spe_digest *record = block->first, *end = block->end; record < end; record++) {
        if (kp_spe_digest_has(record, KP_SPE_TICKS)) {
            ticks = record->time;
            time = kp_spe_clock_ns(&clock, ticks);
            time = KP_MIN(time, latest);
        }
        record->time = time;
        find_thread(lane, &piece, record);
        damaged += (record->kind & KP_SPE_DAMAGED) != 0;
    }
    lane->last_ticks = ticks;
    lane->last_time = time;
    block->damage.damaged += damaged;
}

// Each digest gets a cache line to itself. Pages of the whole records are seldom touched.
static void make_room(struct kp_spe_block *block)
{
    struct kp_spe_room *room = &block->room;
    const size_t line = sizeof(*room->digests);
    char *memory = block->memory = kp_realloc(NULL, room->count + 1, line + sizeof(*room->wholes));
    room->digests = (void *)(memory + -(uintptr_t)memory % line);
    room->wholes = (void *)(room->digests + room->count);
}

void kp_spe_lane_fill(struct kp_spe_lane *lane, struct kp_spe_block *block)
{
    block->first = block->end = block->room.digests;
    block->damage = (struct kp_spe_damage){0};
    while (block->first == block->end && (lane->piece.size > 0 || take_piece(lane, block))) {
        if (!block->memory)
            make_room(block);
        block->first = block->room.digests;
        block->end = block->first + decode_block(lane, block);
        complete_block(lane, block);
    }
}
