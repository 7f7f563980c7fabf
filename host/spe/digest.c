#include "spe/digest.h"

#include "base/macros.h"

static bool is_unusual(const struct kp_spe_record *record)
{
    unsigned level = kp_spe_level(record->values[KP_SPE_PC]);
    for (enum kp_spe_field field = 0; field < (int)KP_SPE_NAMED_ADDRESSES; field++) {
        if (kp_spe_has(record, field) &&
            record->values[field] >> 56 != kp_spe_usual_top_byte(field, level))
            return true;
    }
    return record->extra_count || kp_spe_has(record, KP_SPE_PREVIOUS_TARGET) ||
           (kp_spe_has(record, KP_SPE_DATA) && kp_spe_has(record, KP_SPE_TARGET)) ||
           record->values[KP_SPE_SOURCE] > UINT32_MAX;
}

struct kp_spe_digest kp_spe_digest_of(const struct kp_spe_record *record)
{
    const uint64_t *values = record->values;
    uint64_t has = record->has;
    uint64_t marks =
        (is_unusual(record) ? KP_SPE_UNUSUAL : 0) | (record->damaged ? KP_SPE_DAMAGED : 0);
    enum kp_spe_field address = kp_spe_address_field(record->has);
    struct kp_spe_digest digest = {
        .time = values[KP_SPE_TICKS],
        .pc = values[KP_SPE_PC],
        .address = (has & KP_SPE_BIT(address)) << KP_SPE_WORD_HAS_SHIFT |
                   (values[address] & KP_SPE_ADDRESS_MASK),
        .latencies = has << KP_SPE_WORD_HAS_SHIFT,
        .events = values[KP_SPE_EVENTS],
        .kind = kp_spe_kind(has | marks, values[KP_SPE_OPERATION],
                            (uint32_t)KP_MIN(values[KP_SPE_SOURCE], UINT32_MAX)),
        .physical = values[KP_SPE_PHYSICAL],
        .tid = (pid_t)values[KP_SPE_CONTEXT],
    };
    for (unsigned i = 0; i < KP_SPE_NAMED_COUNTERS; i++)
        digest.latencies |= values[KP_SPE_TOTAL_LATENCY + i] << i * KP_SPE_COUNTER_BITS;
    if (marks & KP_SPE_UNUSUAL)
        digest.whole = record;
    return digest;
}
