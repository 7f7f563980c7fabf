// What an SPE row holds until a script reads its columns. Records come by the million from few
// instructions and threads, so most columns share one of two codes, and the others one of two
// words.
#pragma once

#include "record/spe/codebook.h"
#include "record/spe/columns.h"
#include "record/spe/finder.h"

// A site is an instruction, with all that a record says of it but addresses, counters and time.
static inline struct kp_spe_key kp_spe_site_key(const struct kp_spe_record *record, uint32_t place,
                                                uint32_t midr)
{
    const uint64_t *values = record->values;
    uint64_t kind = (uint64_t)midr << 32 | (uint64_t)record->has << 16 | values[KP_SPE_OPERATION];
    return (struct kp_spe_key){
        {values[KP_SPE_PC], place, kind, values[KP_SPE_EVENTS], values[KP_SPE_SOURCE]}};
}

// A runner is a thread on a CPU, which is -1 if unknown.
static inline struct kp_spe_key kp_spe_runner_key(const struct kp_spe_thread *thread, int cpu)
{
    return (struct kp_spe_key){
        {(uint64_t)cpu, (uint64_t)thread->pid, (uint64_t)thread->tid, thread->named, thread->comm}};
}

enum {
    KP_SPE_COUNTER_BITS = 16,
    KP_SPE_WORD_HAS_SHIFT = 56, // a word's top byte says which fields it holds
};

static inline uint64_t kp_spe_latency_word(const struct kp_spe_record *record)
{
    const uint64_t *counters = &record->values[KP_SPE_TOTAL_LATENCY];
    return (uint64_t)record->has << KP_SPE_WORD_HAS_SHIFT | counters[0] |
           counters[1] << KP_SPE_COUNTER_BITS | counters[2] << 2 * KP_SPE_COUNTER_BITS;
}

// The data address if there is one, and else the branch target.
static inline uint64_t kp_spe_address_word(const struct kp_spe_record *record)
{
    uint64_t has_data = -(uint64_t)kp_spe_has(record, KP_SPE_DATA);
    uint64_t address = record->values[KP_SPE_DATA] | (record->values[KP_SPE_TARGET] & ~has_data);
    uint64_t has = record->has & ~(KP_SPE_BIT(KP_SPE_TARGET) & has_data);
    return has << KP_SPE_WORD_HAS_SHIFT | (address & KP_SPE_ADDRESS_MASK);
}

enum kp_spe_pack {
    KP_SPE_SITES,     // codes
    KP_SPE_RUNNERS,   // codes
    KP_SPE_LATENCIES, // words
    KP_SPE_ADDRESSES, // words, with the places of the data addresses
    KP_SPE_PACK_COUNT,
};

// Some rows, packed.
struct kp_spe_packs {
    struct kp_spe_codebook sites;
    struct kp_spe_codebook runners;
    struct kp_column *columns[KP_SPE_PACK_COUNT];
    struct kp_stacks *stacks; // of their places
    struct kp_strings *strings;
};

// An empty column of that kind, whose places and texts would be those of `packs`.
struct kp_column *kp_spe_column_new(const struct kp_spe_packs *packs, enum kp_spe_column which);

// Sets each of `columns` that the packs hold values for to a new packed column.
void kp_spe_packs_columns(const struct kp_spe_packs *packs,
                          struct kp_column *columns[KP_SPE_FIRST_RARE_COLUMN]);
