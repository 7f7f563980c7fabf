// What the operation type, event bits and data source of a record say.
#pragma once

#include "base/buffer.h"
#include "perf/data_source.h"
#include "spe/record.h"

enum kp_spe_event {
    KP_SPE_L1D_ACCESS = 2,
    KP_SPE_L1D_MISS = 3,
    KP_SPE_TLB_ACCESS = 4,
    KP_SPE_TLB_MISS = 5,
    KP_SPE_MISPREDICTED = 7,
    KP_SPE_LLC_ACCESS = 8,
    KP_SPE_LLC_MISS = 9,
    KP_SPE_HITM = 21,
};

// A string is NULL where the record does not say.
struct kp_spe_meaning {
    const char *operation; // "load", "store", "branch" or "other"
    const char *source;    // "l1", "dram" and so on
    enum kp_answer hitm;
    enum kp_answer l1d_miss;
    enum kp_answer llc_miss;
    enum kp_answer tlb_miss;
    enum kp_answer mispredicted;
};

// `midr` is that of the record's CPU, or 0 if it is not known.
struct kp_spe_meaning kp_spe_meaning_of(const struct kp_spe_record *record, uint32_t midr);

// These append words with spaces between, such as "conditional indirect" and "retired not_taken".
// What has no name is given by its number.
void kp_spe_describe_operation(struct kp_buffer *out, uint64_t operation);
void kp_spe_describe_events(struct kp_buffer *out, uint64_t events, uint32_t midr);
