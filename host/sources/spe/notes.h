// What the kernel's records say about one AUX buffer: who ran when, and what went wrong.
#pragma once

#include "base/vec.h"
#include "perf/parse.h"
#include "sources/spe/rows.h"

// Zeroed, it is empty.
struct kp_spe_notes {
    KP_VEC(struct kp_spe_switch) switches;
    KP_VEC(uint64_t) breaks;
    uint64_t last_ns; // of any record
    bool overwrites;
};

// The body of a PERF_RECORD_AUX.
struct kp_aux_range {
    uint64_t offset;
    uint64_t size;
    uint64_t flags;
};

// NULL for any other record.
const struct kp_aux_range *kp_aux_range_of(const struct perf_event_header *record);

// Takes in any of the kernel's records from the buffer's CPU or thread, in order of time.
// `stamp` is its sample_id.
void kp_spe_notes_add(struct kp_spe_notes *notes, const struct perf_event_header *record,
                      struct kp_spe_switch stamp, struct kp_spe_troubles *troubles);

// Drops the switches that no record from that time on needs.
void kp_spe_notes_forget(struct kp_spe_notes *notes, uint64_t time_ns);

void kp_spe_notes_free(struct kp_spe_notes *notes);
