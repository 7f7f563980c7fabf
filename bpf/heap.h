// What an allocator did, as heap.bpf.c and the preloaded library (preload/) both report it.
#pragma once

#include "ring.h"

enum kp_heap_action {
    KP_HEAP_ALLOCATE, // reported after the call, and
    KP_HEAP_FREE,     // before it, so that the lives of blocks at one address never overlap
    KP_HEAP_MAP,
    KP_HEAP_UNMAP,
    KP_HEAP_REMAP,
    KP_HEAP_EXEC,
};

struct kp_heap_event {
    struct kp_row head;
    __u64 action;
    __u64 address; // 0 if the call failed
    __u64 size;
    __u64 old_address; // of a remap
    __u64 old_size;
};

// Each allocation is sampled independently, with the probability size / period. `random` is
// uniform, and `period` is below 2^32.
static inline __attribute__((always_inline)) int kp_heap_is_sampled(__u64 size, __u64 period,
                                                                    __u32 random)
{
    return (random * period) >> 32 < (size ? size : 1);
}
