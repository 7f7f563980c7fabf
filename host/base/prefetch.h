#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#define KP_STREAM_ALIGNMENT 16

// Starts to fetch the cache line so many bytes after `from`. It need not exist.
static inline void kp_prefetch(const void *from, size_t bytes)
{
    __builtin_prefetch(
        (const void *)((uintptr_t)from + bytes)); // NOLINT(performance-no-int-to-ptr)
}

// The same, for writing. Another thread may have read it last, and must give it up.
static inline void kp_prefetch_to_write(const void *from, size_t bytes)
{
    uintptr_t line = (uintptr_t)from + bytes;
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(line)); // which compilers emit only for named CPUs
#else
    __builtin_prefetch((const void *)line, 1);
#endif
}

// Adds to a long stream that another thread will read, without waiting for that one to give up
// the cache lines. `to` and `size` are multiples of KP_STREAM_ALIGNMENT. Call kp_stream_flush
// before the other thread is told.
static inline void kp_stream_write(void *to, const void *from, size_t size)
{
#ifdef __x86_64__
#pragma GCC unroll 4
    for (size_t i = 0; i < size / sizeof(__m128i); i++)
        _mm_stream_si128((__m128i *)to + i, _mm_loadu_si128((const __m128i_u *)from + i));
#else
    kp_prefetch_to_write(to, 1024);
    memcpy(to, from, size);
#endif
}

static inline void kp_stream_flush(void)
{
#ifdef __x86_64__
    _mm_sfence();
#endif
}
