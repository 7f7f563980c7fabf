// The shared memory through which the preloaded library (preload/) reports to the host.
//
// It is a few rings, each with one writer at a time. A thread takes a free ring, appends a record
// and only then advances `head`. So a writer that is stopped or killed holds up no other, and
// leaves no half record. The host puts the records of all rings in order of time.
#pragma once

#include "programs/heap.h"

#include <stdatomic.h>
#include <stdint.h>

// The variable that has the path of the memory's file.
#define KP_CHANNEL_VARIABLE "KPERF_HEAP"

enum {
    KP_CHANNEL_RINGS = 16,
    KP_CHANNEL_HEADER_BYTES = 64 << 10, // the rings follow
    KP_CHANNEL_DUMP_BYTES = 128 << 10,
};

struct kp_channel_ring {
    _Alignas(64) _Atomic int32_t writer; // a thread, or 0
    _Atomic uint64_t head;               // bytes ever written
    _Alignas(64) _Atomic uint64_t tail;  // and ever read
};

struct kp_channel {
    uint64_t period;
    uint64_t ring_bytes; // of each; a power of two
    uint32_t wants_stack;
    _Atomic uint32_t is_open;
    _Atomic uint32_t is_enabled;
    _Atomic uint32_t is_stalled; // a writer has waited in vain; the host clears it as it reads
    _Atomic uint64_t lost;
    _Atomic uint64_t untraced; // programs that were run without the library
    struct kp_channel_ring rings[KP_CHANNEL_RINGS];
};

// From the `pc` of a call site to its return address.
#if defined(__aarch64__)
#define KP_CALL_BYTES 4
#else
#define KP_CALL_BYTES 1 // any byte of the instruction serves
#endif

// The state of the allocator's caller, at its call instruction. In the order of perf's registers.
struct kp_heap_caller {
    uint64_t fp;
    uint64_t sp;
    uint64_t pc;
};

// A record does not wrap around: a `size` of 0 says that the next one is at the ring's start.
struct kp_channel_record {
    uint64_t size; // with the dump of the stack from `site.sp` up, which follows; a multiple of 8
    struct kp_heap_event event;
    struct kp_heap_caller site;
};
