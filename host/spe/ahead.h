// A task that merges records while its owner works through earlier ones.
#pragma once

#include "base/prefetch.h"
#include "spe/queue.h"

enum {
    KP_SPE_MERGED_RECORDS = 512
};

// Records in order of time. Zero `wholes`, which is allocated at first use and freed by the owner.
struct kp_spe_merged {
    uint32_t buffers[KP_SPE_MERGED_RECORDS];
    size_t count;
    struct kp_spe_record *wholes; // of the unusual ones
    struct kp_spe_damage damage;  // from the start of the trace
    _Alignas(KP_STREAM_ALIGNMENT) struct kp_spe_digest records[KP_SPE_MERGED_RECORDS];
};

// Leaves `block` empty only at the end, and is then not called again.
typedef void kp_spe_merger(void *context, struct kp_spe_merged *block);

struct kp_spe_ahead;

// NULL if there is no worker to be had.
struct kp_spe_ahead *kp_spe_ahead_start(kp_spe_merger *merge, void *context);
void kp_spe_ahead_free(struct kp_spe_ahead *ahead);

// Gives back the last block, and waits for the next. Not to be called after an empty one.
const struct kp_spe_merged *kp_spe_ahead_next(struct kp_spe_ahead *ahead);

#define KP_SPE_STRETCH_BYTES (2 << 20)

// Has the task, when it has time, take the page faults of a stretch that its owner will soon
// fill.
void kp_spe_ahead_fault_in(struct kp_spe_ahead *ahead, void *stretch);
