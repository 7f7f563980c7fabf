#include "spe/encoder.h"

#include "spe/decoder.h"

static uint8_t *put(uint8_t *to, unsigned header, uint64_t payload)
{
    *to++ = (uint8_t)header;
    for (unsigned i = 0; i < 1U << (header >> 4 & 3); i++)
        *to++ = (uint8_t)(payload >> (8 * i));
    return to;
}

static uint8_t *put_indexed(uint8_t *to, unsigned header, unsigned index, uint64_t payload)
{
    if (index > 7)
        *to++ = (uint8_t)(KP_SPE_HEADER_EXTENDED | index >> 3);
    return put(to, header | (index & 7), payload);
}

// The size bits of the shortest payload that holds `value`.
static unsigned size_bits(uint64_t value)
{
    return (value >> 32 ? 3U : value >> 16 ? 2U : value >> 8 ? 1U : 0U) << 4;
}

static uint8_t *put_field(uint8_t *to, enum kp_spe_field field, uint64_t value)
{
    switch (field) {
    case KP_SPE_EVENTS:
        return put(to, KP_SPE_HEADER_EVENTS | size_bits(value | 1 << 8), value);
    case KP_SPE_SOURCE:
        return put(to, KP_SPE_HEADER_SOURCE | size_bits(value), value);
    case KP_SPE_CONTEXT:
        return put(to, KP_SPE_HEADER_CONTEXT, value);
    case KP_SPE_OPERATION:
        return put(to, KP_SPE_HEADER_OPERATION | (value >> 8 & 3), value);
    default:
        return field < KP_SPE_TOTAL_LATENCY
                   ? put(to, KP_SPE_HEADER_ADDRESS | (field - KP_SPE_PC), value)
                   : put(to, KP_SPE_HEADER_COUNTER | (field - KP_SPE_TOTAL_LATENCY),
                         KP_MIN(value, UINT16_MAX));
    }
}

void kp_spe_encode(const struct kp_spe_record *record, struct kp_buffer *out)
{
    uint8_t bytes[(KP_SPE_FIELD_COUNT + KP_SPE_MAX_EXTRAS) * KP_SPE_MAX_PACKET];
    uint8_t *to = bytes;
    for (enum kp_spe_field field = 0; field < KP_SPE_TICKS; field++) {
        if (kp_spe_has(record, field))
            to = put_field(to, field, record->values[field]);
    }
    for (size_t i = 0; i < record->extra_count; i++) {
        unsigned key = record->extra_keys[i];
        to = put_indexed(to, key < KP_SPE_INDEXES ? KP_SPE_HEADER_ADDRESS : KP_SPE_HEADER_COUNTER,
                         key % KP_SPE_INDEXES, record->extra_values[i]);
    }
    if (kp_spe_has(record, KP_SPE_TICKS))
        to = put(to, KP_SPE_HEADER_TIMESTAMP, record->values[KP_SPE_TICKS]);
    else
        *to++ = KP_SPE_HEADER_END;
    kp_buffer_append(out, bytes, (size_t)(to - bytes));
}
