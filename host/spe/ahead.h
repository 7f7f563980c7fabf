// A task that fills the blocks of some queues while its owner works through earlier ones.
#pragma once

#include "spe/queue.h"

struct kp_spe_ahead;

// Each queue is the task's until it has given an empty block, which is final. NULL if there is
// no worker to be had, or if the queues are too many for it to pay.
struct kp_spe_ahead *kp_spe_ahead_start(struct kp_spe_queue *queues, size_t count);
void kp_spe_ahead_free(struct kp_spe_ahead *ahead);

// Gives back the queue's last block, and waits for its next. Not to be called after an empty one.
const struct kp_spe_block *kp_spe_ahead_next(struct kp_spe_ahead *ahead, size_t queue);

#define KP_SPE_STRETCH_BYTES (2 << 20)

// Has the task, when it has time, take the page faults of a stretch that its owner will soon
// fill.
void kp_spe_ahead_fault_in(struct kp_spe_ahead *ahead, void *stretch);
