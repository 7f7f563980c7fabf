#include "spe/queue.h"

#include "base/memory.h"

static bool take_piece(struct kp_spe_queue *queue, struct kp_spe_block *block)
{
    struct kp_spe_piece *piece = &queue->piece;
    if (!queue->fetch(queue->context, queue->buffer, piece)) {
        *piece = (struct kp_spe_piece){0};
        return false;
    }
    if (piece->starts_snapshot || piece->offset != queue->decoder.offset)
        block->damage.unfinished += kp_spe_decoder_restart(&queue->decoder, piece->offset);
    if (piece->starts_snapshot) {
        queue->in_fragment = true;
        queue->repeat_ticks = queue->last_ticks;
    }
    return true;
}

// Decodes up to the piece's next break at most.
static size_t decode_block(struct kp_spe_queue *queue, struct kp_spe_block *block)
{
    struct kp_spe_piece *piece = &queue->piece;
    struct kp_spe_decoder *decoder = &queue->decoder;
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
    room.count = queue->in_fragment ? 1 : room.count;
    size_t count = kp_spe_decode(decoder, &piece->bytes, end, room);
    piece->size -= (size_t)(piece->bytes - start);
    if (breaks && piece->bytes == end)
        block->damage.unfinished += kp_spe_decoder_restart(decoder, decoder->offset);

    // A fragment can read as several records, of which none is sound.
    if (queue->in_fragment && (count == 0 || room.digests->kind & KP_SPE_DAMAGED))
        return 0;
    queue->in_fragment = false;
    block->damage.bad_bytes += decoder->bad_bytes - bad_before;
    return count;
}

// The last switch at or before that time, or NULL. The next time is mostly a little later.
static const struct kp_spe_switch *switch_at(struct kp_spe_queue *queue, uint64_t time_ns)
{
    const struct kp_spe_switch *switches = queue->piece.switches;
    size_t count = queue->piece.switch_count, passed = queue->switches_passed;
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
        queue->switches_passed = passed;
    }
    return passed ? &switches[passed - 1] : NULL;
}

static inline void find_thread(struct kp_spe_queue *queue, const struct kp_spe_piece *piece,
                               bool has_switches, struct kp_spe_digest *record)
{
    bool is_timed = has_switches && kp_spe_digest_has(record, KP_SPE_TICKS);
    const struct kp_spe_switch *running = is_timed ? switch_at(queue, record->time) : NULL;
    if (!kp_spe_digest_has(record, KP_SPE_CONTEXT) || piece->foreign_contexts)
        record->tid = running ? running->tid : piece->owner;
    record->pid = running && running->tid == record->tid ? running->pid : -1;
}

// Inlined with a constant `has_switches`.
KP_INLINED void complete_block(struct kp_spe_queue *queue, struct kp_spe_block *block,
                               bool has_switches)
{
    for (; queue->repeat_ticks && block->first < block->end; block->first++) {
        if (block->first->time > queue->repeat_ticks) {
            queue->repeat_ticks = 0;
            break;
        }
    }
    // Copies, which the stores to records cannot change.
    const struct kp_spe_piece piece = queue->piece;
    const struct kp_spe_clock clock = piece.clock ? *piece.clock : KP_SPE_SAME_CLOCK;
    uint64_t latest = piece.latest_ns ? piece.latest_ns : UINT64_MAX - 1;
    uint64_t ticks = queue->last_ticks, time = queue->last_time, damaged = 0;
    for (struct kp_spe_digest *record = block->first, *end = block->end; record < end; record++) {
        if (kp_spe_digest_has(record, KP_SPE_TICKS)) {
            ticks = record->time;
            time = kp_spe_clock_ns(&clock, ticks);
            time = KP_MIN(time, latest);
        }
        record->time = time;
        find_thread(queue, &piece, has_switches, record);
        damaged += (record->kind & KP_SPE_DAMAGED) != 0;
    }
    queue->last_ticks = ticks;
    queue->last_time = time;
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

void kp_spe_queue_fill(struct kp_spe_queue *queue, struct kp_spe_block *block)
{
    block->first = block->end = block->room.digests;
    block->damage = (struct kp_spe_damage){0};
    while (block->first == block->end && (queue->piece.size > 0 || take_piece(queue, block))) {
        if (!block->memory)
            make_room(block);
        block->first = block->room.digests;
        block->end = block->first + decode_block(queue, block);
        if (queue->piece.switch_count && queue->piece.clock)
            complete_block(queue, block, true);
        else
            complete_block(queue, block, false);
    }
}
