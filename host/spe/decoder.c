#include "spe/decoder.h"

#include "base/macros.h"

#include <string.h>

// What a packet is, beyond the fields of a record.
enum {
    EXTRA = KP_SPE_FIELD_COUNT,
    PADDING,
    ALIGNMENT,
    END,
    BAD,
};

#define ESSENTIAL_FIELDS (KP_SPE_BIT(KP_SPE_PC) | KP_SPE_BIT(KP_SPE_OPERATION))

struct packet {
    int kind;
    unsigned key; // of an extra
    size_t header_size;
    size_t payload_size;
};

static struct packet with_payload(int kind, uint8_t header)
{
    return (struct packet){kind, 0, 1, (size_t)1 << (header >> 4 & 3)};
}

static struct packet indexed(uint8_t header, unsigned index)
{
    bool is_address = (header & 0xf8) == KP_SPE_HEADER_ADDRESS;
    if (!is_address && (header & 0xf8) != KP_SPE_HEADER_COUNTER)
        return (struct packet){.kind = BAD, .header_size = 1};
    struct packet packet = with_payload(EXTRA, header);
    packet.key = is_address ? index : KP_SPE_INDEXES + index;
    if (index < (is_address ? KP_SPE_NAMED_ADDRESSES : KP_SPE_NAMED_COUNTERS))
        packet.kind = (is_address ? KP_SPE_PC : KP_SPE_TOTAL_LATENCY) + (int)index;
    return packet;
}

// The packet may prove longer than `size`, which is at least 1.
static struct packet packet_at(const uint8_t *bytes, size_t size)
{
    uint8_t header = bytes[0];
    if (header == KP_SPE_HEADER_PADDING || header == KP_SPE_HEADER_END)
        return (struct packet){.kind = header ? END : PADDING, .header_size = 1};
    if (header == KP_SPE_HEADER_TIMESTAMP)
        return with_payload(KP_SPE_TICKS, header);
    if ((header & 0xcf) == KP_SPE_HEADER_EVENTS)
        return with_payload(KP_SPE_EVENTS, header);
    if ((header & 0xcf) == KP_SPE_HEADER_SOURCE)
        return with_payload(KP_SPE_SOURCE, header);
    if ((header & 0xfc) == KP_SPE_HEADER_CONTEXT)
        return with_payload(KP_SPE_CONTEXT, header);
    if ((header & 0xfc) == KP_SPE_HEADER_OPERATION)
        return with_payload(KP_SPE_OPERATION, header);
    if ((header & 0xfc) != KP_SPE_HEADER_EXTENDED)
        return indexed(header, header & 7U);

    if (size < 2 || bytes[1] == 0)
        return (struct packet){.kind = ALIGNMENT, .header_size = 2};
    struct packet packet = indexed(bytes[1], (header & 3U) * 8 + (bytes[1] & 7U));
    packet.header_size = packet.kind == BAD ? 1 : 2;
    return packet;
}

static size_t size_of(struct packet packet)
{
    return packet.header_size + packet.payload_size;
}

static bool is_begun(const struct kp_spe_record *record)
{
    return record->has || record->damaged || record->extra_count;
}

static void set_field(struct kp_spe_record *record, int field, uint64_t value)
{
    // The record before has lost its end, and its fields are not this operation's. A guest's
    // record may well have a context for each of two levels.
    if (kp_spe_has(record, field) && field != KP_SPE_CONTEXT)
        *record = (struct kp_spe_record){.damaged = true};
    record->has |= KP_SPE_BIT(field);
    record->values[field] = value;
}

// Takes in a whole packet that starts at `offset`. Returns whether it ends the open record.
static bool apply(struct kp_spe_decoder *decoder, struct packet packet, const uint8_t *bytes,
                  uint64_t offset)
{
    struct kp_spe_record *record = &decoder->open;
    uint64_t value = 0;
    for (size_t i = 0; i < packet.payload_size; i++)
        value |= (uint64_t)bytes[packet.header_size + i] << (8 * i);

    if (packet.kind == KP_SPE_OPERATION)
        value |= (bytes[0] & 3U) << 8;
    if (packet.kind < KP_SPE_FIELD_COUNT) {
        set_field(record, packet.kind, value);
    } else if (packet.kind == EXTRA && record->extra_count < KP_SPE_MAX_EXTRAS) {
        record->extra_keys[record->extra_count] = (uint8_t)packet.key;
        record->extra_values[record->extra_count++] = value;
    } else if (packet.kind == ALIGNMENT) {
        decoder->skip = -(offset + packet.header_size) & ((2U << (bytes[0] & 3)) - 1);
    } else if (packet.kind == BAD || packet.kind == EXTRA) {
        decoder->bad_bytes += size_of(packet);
        record->damaged = true;
    }
    return packet.kind == END || packet.kind == KP_SPE_TICKS;
}

// Notes the layout of the sound record at `bytes`, unless it has a packet that layouts leave out.
static void learn(struct kp_spe_layouts *layouts, const uint8_t *bytes, size_t size,
                  bool is_unusual)
{
    struct kp_spe_layout layout = {0};
    // Padding before a record is skipped, and is no part of its layout.
    for (; *bytes == KP_SPE_HEADER_PADDING; size--)
        bytes++;
    layout.size = size;
    for (size_t at = 0; at < size;) {
        struct packet packet = packet_at(bytes + at, size - at);
        if (packet.kind == EXTRA || packet.kind == ALIGNMENT)
            return;
        memset(layout.fixed + at, 0xff, packet.header_size);
        memcpy(layout.bits + at, bytes + at, packet.header_size);
        if (packet.kind == KP_SPE_OPERATION)
            layout.operation_class = (uint16_t)((bytes[at] & 3) << 8);
        if (packet.kind < KP_SPE_FIELD_COUNT) {
            layout.has |= KP_SPE_BIT(packet.kind);
            layout.fields[packet.kind] = (struct kp_spe_slot){
                at + packet.header_size, UINT64_MAX >> (64 - 8 * packet.payload_size)};
        }
        at += size_of(packet);
    }
    kp_spe_layouts_add(layouts, layout, bytes, is_unusual);
}

// Adds a byte to the packet that was cut. Returns whether that ends the open record.
static bool continue_packet(struct kp_spe_decoder *decoder, const uint8_t **at, uint64_t offset)
{
    decoder->cut[decoder->cut_size++] = **at;
    struct packet packet = packet_at(decoder->cut, decoder->cut_size);
    // Only its second byte shows an extended header to be bad, and that byte is then read anew.
    *at += packet.kind != BAD;
    if (size_of(packet) > decoder->cut_size)
        return false;
    uint64_t start = offset + 1 - decoder->cut_size;
    decoder->cut_size = 0;
    return apply(decoder, packet, decoder->cut, start);
}

// Reads packets up to the end of a record, and returns whether there was one before `end`.
static bool read_record(struct kp_spe_decoder *decoder, const uint8_t **bytes, const uint8_t *end)
{
    const uint8_t *at = *bytes;
    bool ended = false;
    while (!ended && at < end) {
        size_t left = (size_t)(end - at);
        uint64_t offset = decoder->offset + (uint64_t)(at - *bytes);
        struct packet packet = packet_at(at, left);
        if (decoder->skip) {
            decoder->skip--;
            at++;
        } else if (decoder->cut_size || size_of(packet) > left) {
            ended = continue_packet(decoder, &at, offset);
        } else {
            ended = apply(decoder, packet, at, offset);
            at += size_of(packet);
        }
    }
    decoder->offset += (uint64_t)(at - *bytes);
    *bytes = at;
    return ended;
}

size_t kp_spe_decode(struct kp_spe_decoder *decoder, const uint8_t **bytes, const uint8_t *end,
                     struct kp_spe_room room)
{
    size_t count = 0;
    while (count < room.count && *bytes < end) {
        bool by_layout =
            !decoder->plain && !is_begun(&decoder->open) && !decoder->cut_size && !decoder->skip;
        const uint8_t *start = *bytes;
        if (by_layout) {
            count += kp_spe_layouts_decode(&decoder->layouts, bytes, end,
                                           kp_spe_room_after(room, count));
            decoder->offset += (uint64_t)(*bytes - start);
            start = *bytes;
        }
        if (count == room.count || !read_record(decoder, bytes, end))
            break;

        struct kp_spe_record *record = &room.wholes[count];
        *record = decoder->open;
        decoder->open = (struct kp_spe_record){0};
        record->damaged |= (record->has & ESSENTIAL_FIELDS) != ESSENTIAL_FIELDS;
        room.digests[count] = kp_spe_digest_of(record);
        bool is_unusual = room.digests[count++].kind & KP_SPE_UNUSUAL;
        // Near the end no layout was tried, so this one may be known.
        if (by_layout && !record->damaged && *bytes - start <= KP_SPE_LAYOUT_BYTES &&
            end - start > (ptrdiff_t)2 * KP_SPE_LAYOUT_BYTES)
            learn(&decoder->layouts, start, (size_t)(*bytes - start), is_unusual);
    }
    return count;
}

bool kp_spe_decoder_restart(struct kp_spe_decoder *decoder, uint64_t offset)
{
    bool dropped = is_begun(&decoder->open) || decoder->cut_size;
    decoder->open = (struct kp_spe_record){0};
    decoder->cut_size = decoder->skip = 0;
    decoder->offset = offset;
    return dropped;
}
