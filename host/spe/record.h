// One operation that Arm's Statistical Profiling Extension sampled, as its packets tell it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum kp_spe_field {
    // The address packets, in order of index. Their top bytes are as the hardware wrote them.
    KP_SPE_PC,
    KP_SPE_TARGET,
    KP_SPE_DATA,
    KP_SPE_PHYSICAL,
    KP_SPE_PREVIOUS_TARGET,
    // The counter packets, in order of index.
    KP_SPE_TOTAL_LATENCY,
    KP_SPE_ISSUE_LATENCY,
    KP_SPE_TRANSLATION_LATENCY,

    KP_SPE_EVENTS,
    KP_SPE_SOURCE,
    KP_SPE_CONTEXT,
    KP_SPE_OPERATION, // the class times 256, plus the payload
    KP_SPE_TICKS,
    KP_SPE_FIELD_COUNT,
};

#define KP_SPE_BIT(field) (1U << (field))

enum {
    KP_SPE_NAMED_ADDRESSES = KP_SPE_TOTAL_LATENCY - KP_SPE_PC,
    KP_SPE_NAMED_COUNTERS = KP_SPE_EVENTS - KP_SPE_TOTAL_LATENCY,
    // An address or counter with another index is an extra. Its key is its index, plus
    // KP_SPE_INDEXES for a counter.
    KP_SPE_INDEXES = 32,
    KP_SPE_EXTRA_KEYS = 2 * KP_SPE_INDEXES,
    KP_SPE_MAX_EXTRAS = 12,
};

// The first bytes of packets.
enum kp_spe_header {
    KP_SPE_HEADER_PADDING = 0x00,
    KP_SPE_HEADER_END = 0x01,
    KP_SPE_HEADER_EXTENDED = 0x20, // with the top two bits of an index
    KP_SPE_HEADER_EVENTS = 0x42,   // these two with the payload's size in bits 5:4
    KP_SPE_HEADER_SOURCE = 0x43,
    KP_SPE_HEADER_OPERATION = 0x48, // with the class
    KP_SPE_HEADER_CONTEXT = 0x64,   // these three with an index
    KP_SPE_HEADER_COUNTER = 0x98,
    KP_SPE_HEADER_ADDRESS = 0xb0,
    KP_SPE_HEADER_TIMESTAMP = 0x71,
};

struct kp_spe_record {
    uint16_t has; // a KP_SPE_BIT for each field; the others' values are 0
    bool damaged; // it had bytes that are no packet, or lacks what every record has
    uint8_t extra_count;
    uint64_t values[KP_SPE_FIELD_COUNT];
    uint64_t extra_values[KP_SPE_MAX_EXTRAS];
    uint8_t extra_keys[KP_SPE_MAX_EXTRAS];
};

static inline bool kp_spe_has(const struct kp_spe_record *record, enum kp_spe_field field)
{
    return record->has & KP_SPE_BIT(field);
}

#define KP_SPE_ADDRESS_MASK ((UINT64_C(1) << 56) - 1)

// A virtual address of code or data, as pointers spell it. Bit 55 alone tells the kernel's from a
// user's: the exception level does not, since the kernel touches users' memory.
static inline uint64_t kp_spe_virtual(uint64_t payload)
{
    return (uint64_t)((int64_t)(payload << 8) >> 8);
}

// The exception level of a PC or a branch target.
static inline unsigned kp_spe_level(uint64_t payload)
{
    return payload >> 61 & 3;
}

// The top byte that an address has in a non-secure record at that level, without tags.
static inline uint64_t kp_spe_usual_top_byte(enum kp_spe_field address, unsigned level)
{
    const unsigned non_secure = 0x80;
    return address == KP_SPE_DATA ? 0 : non_secure | (address == KP_SPE_PHYSICAL ? 0 : level << 5);
}
