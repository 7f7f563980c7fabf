// A BPF ring buffer that the collector empties. Its records are those of bpf/ring.h.
#pragma once

#include "base/buffer.h"
#include "collect/collector.h"

#include <stdatomic.h>

struct kp_ring_state;
struct kp_row;

// Zeroed, it is closed. It must not move while it is open.
struct kp_ring {
    struct kp_feed feed;
    int map;       // the ring buffer
    int state_map; // the array whose one value is `state`
    volatile struct kp_ring_state *state;
    _Atomic uint64_t dropped;  // rows, for want of room in the feed
    _Atomic bool drops_stacks; // likewise
    bool stacks_are_rows;      // and so count in `dropped`
    struct kp_chunk *_Atomic lesson;

    int wakeups;
    size_t size;
    _Atomic unsigned long *consumer;
    const _Atomic unsigned long *producer;
    const char *data;
    size_t mapped; // of `data`; the rest is only reserved
};

// `size` is rounded up to a power of two pages. Set the feed's `memory` and `keep_ns` first.
// Close it after a failure too.
bool kp_ring_open(struct kp_ring *ring, size_t size, struct kp_error *err);
void kp_ring_close(struct kp_ring *ring);

// Opens one that is no feed of its own. Another, which watches `wakeups`, calls kp_ring_drain from
// its `drain`, and has its chunks go to `queue`.
bool kp_ring_map(struct kp_ring *ring, size_t size, struct kp_error *err);
void kp_ring_drain(struct kp_ring *ring, struct kp_feed *feed, uint32_t queue, uint64_t now_ns,
                   size_t room, struct kp_chunks *out);

// A flight recorder decodes nothing, and the walker must be taught all the same. So this gives
// copies of a few recent stack records, or NULL. The caller owns the result.
struct kp_chunk *kp_ring_take_lesson(struct kp_ring *ring);

// Visits the records of `held_back` and then of `chunks`, which it frees. All CPUs share the ring,
// so there is nothing to merge. But its records are in the order of their reservation, so one that
// ends after the watermark may lie among earlier ones. Those stay in `held_back`.
typedef void kp_record_visitor(void *context, struct kp_row *record, size_t size);
void kp_ring_decode(struct kp_chunks *chunks, struct kp_buffer *held_back, uint64_t watermark_ns,
                    kp_record_visitor *visit, void *context);

// In the feed's chunks each record follows one of these, and is padded to a whole number of them.
struct kp_ring_entry {
    uint32_t size;
    uint32_t unused;
};

static inline size_t kp_ring_entry_bytes(uint32_t size)
{
    return sizeof(struct kp_ring_entry) + (((size_t)size + 7) & ~(size_t)7);
}
