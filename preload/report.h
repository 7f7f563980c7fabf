// The library that the heap source preloads into a command: what its hooks share.
//
// It takes no lock, allocates nothing, starts no thread and keeps no descriptor, so it is safe
// across fork and in signal handlers. Whatever happens to the host, the calls reach the allocator.
#pragma once

#include "sources/heap/channel.h"

#include <stdbool.h>
#include <stddef.h>

#define KP_EXPORT __attribute__((visibility("default")))
#define KP_INLINE static inline __attribute__((always_inline))

// The caller of the hook that this is written in. Stacks start there, without the library's frames.
#define KP_SITE                                                       \
    ((struct kp_heap_caller){*(uint64_t *)__builtin_frame_address(0), \
                             (uint64_t)__builtin_dwarf_cfa(),         \
                             (uint64_t)__builtin_return_address(0) - KP_CALL_BYTES})

struct kp_thread_state {
    uint64_t random;       // 0 until it is seeded
    uintptr_t stack_floor; // the stack is known to be readable from here up; or 0
    bool is_inside;        // the allocator, whose calls of its own entry points do not count
    bool is_in_new;        // nor does the next malloc, which `operator new` makes
};

extern __thread struct kp_thread_state kp_thread __attribute__((tls_model("initial-exec")));
extern uint64_t kp_period; // 0 without a host

// How many sampled blocks are live in each bucket of addresses, so that most frees read one byte.
enum {
    KP_BUCKET_BITS = 16
};
extern _Atomic uint8_t kp_bucket_counts[1 << KP_BUCKET_BITS];

KP_INLINE size_t kp_bucket_of(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - KP_BUCKET_BITS);
}

// Maps the channel, if the environment names one.
void kp_connect(void);
void kp_count_untraced(void);

// These keep errno.
void kp_report(struct kp_heap_event event, struct kp_heap_caller site);
void kp_report_block(void *block, size_t size, struct kp_heap_caller site);
void kp_report_free(void *block);
uint64_t kp_seed(void);

KP_INLINE bool kp_draw(size_t size)
{
    uint64_t state = kp_thread.random ? kp_thread.random : kp_seed();
    kp_thread.random = state * 6364136223846793005 + 1442695040888963407;
    return kp_period && kp_heap_is_sampled(size, kp_period, (uint32_t)(kp_thread.random >> 32));
}

KP_INLINE void kp_before_free(void *block)
{
    if (atomic_load_explicit(&kp_bucket_counts[kp_bucket_of(block)], memory_order_relaxed) && block)
        kp_report_free(block);
}
