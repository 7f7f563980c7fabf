// A record in one cache line, which is all that most records need. Millions of them pass from
// the thread that decodes to the one that makes rows.
#pragma once

#include "spe/record.h"

#include <sys/types.h>

// Beside the bits of the fields, in `has`.
enum {
    KP_SPE_UNUSUAL = 1 << 14, // it says more than a digest holds
    KP_SPE_DAMAGED = 1 << 15,
};

enum {
    KP_SPE_COUNTER_BITS = 16,
    KP_SPE_WORD_HAS_SHIFT = 56, // the top byte of a word has the bits of the fields in it
};

struct kp_spe_digest {
    uint64_t time; // in ticks, until a queue has converted it
    uint64_t pc;
    uint64_t address;   // a word: the data address if there is one, and else the branch target
    uint64_t latencies; // a word: the three counters, from bit 0 up
    uint64_t events;
    uint64_t kind; // see kp_spe_kind
    union {
        uint64_t physical;
        const struct kp_spe_record *whole; // if it is unusual
    };
    pid_t tid; // the context packet's, until a queue has found the thread; then -1 if unknown
    pid_t pid; // set by a queue; -1 if unknown
};

static inline uint64_t kp_spe_kind(uint64_t has, uint64_t operation, uint32_t source)
{
    return (uint64_t)source << 32 | operation << 16 | has;
}

static inline uint16_t kp_spe_kind_has(uint64_t kind)
{
    return (uint16_t)kind;
}

static inline uint16_t kp_spe_kind_operation(uint64_t kind)
{
    return (uint16_t)(kind >> 16);
}

static inline uint32_t kp_spe_kind_source(uint64_t kind)
{
    return (uint32_t)(kind >> 32);
}

static inline bool kp_spe_digest_has(const struct kp_spe_digest *digest, enum kp_spe_field field)
{
    return digest->kind & KP_SPE_BIT(field);
}

static inline bool kp_spe_word_has(uint64_t word, enum kp_spe_field field)
{
    return word >> KP_SPE_WORD_HAS_SHIFT & KP_SPE_BIT(field);
}

// The field that the `address` of a record with these fields holds, if it has that.
static inline enum kp_spe_field kp_spe_address_field(uint16_t has)
{
    return has & KP_SPE_BIT(KP_SPE_DATA) ? KP_SPE_DATA : KP_SPE_TARGET;
}

// If it is unusual, it points at `record`. A data source above 32 bits is then UINT32_MAX.
struct kp_spe_digest kp_spe_digest_of(const struct kp_spe_record *record);
