// The stacks that a sampler's program has sent, until their samples are decoded.
//
// A program cannot add to the sample that perf writes, nor read its time on every kernel. But each
// CPU's stacks and samples come in the same order, so a sample's stack is the one just before or
// after it in time that has its thread and address.
#pragma once

#include "collect/chunk.h"
#include "perf/parse.h"

struct kp_ring_entry;

// The `queue` of a feed's chunks that hold stacks, and not perf's records.
#define KP_STACK_QUEUE UINT32_MAX

struct kp_cpu_stacks {
    KP_VEC(const struct kp_ring_entry *) entries;
    size_t first; // those before it are done with
};

// Zeroed, it is empty.
struct kp_stack_queue {
    struct kp_chunks chunks;
    KP_VEC(struct kp_cpu_stacks) cpus;
    int64_t votes_for_behind; // positive if stacks have mostly been older than their samples
};

// Takes those that hold stacks out of `chunks`.
struct kp_chunks kp_stack_chunks_take(struct kp_chunks *chunks);

// Takes over such chunks.
void kp_stack_queue_add(struct kp_stack_queue *queue, struct kp_chunks *chunks);

// The stack of a sample, or NULL. A CPU's samples must be asked about in order.
const struct kp_ring_entry *kp_stack_queue_take(struct kp_stack_queue *queue,
                                                const struct kp_sample *sample);

// The same where stacks are taken after their samples are written: the next of the sample's thread,
// if no firing came between and it has that `ip`, or none for want of a user stack.
const struct kp_ring_entry *kp_stack_queue_next(struct kp_stack_queue *queue,
                                                const struct kp_sample *sample, uint64_t ip);

// Promises that no later sample is from before that time.
void kp_stack_queue_forget(struct kp_stack_queue *queue, uint64_t time_ns);

// It can be used again.
void kp_stack_queue_clear(struct kp_stack_queue *queue);
