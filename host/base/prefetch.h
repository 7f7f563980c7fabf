#pragma once

#include <stddef.h>
#include <stdint.h>

// Starts to fetch the cache line so many bytes after `from`, which need not exist, for writing.
// Another thread may have read it last, and must give it up.
static inline void kp_prefetch_to_write(const void *from, size_t bytes)
{
    uintptr_t line = (uintptr_t)from + bytes;
#ifdef __x86_64__
    __asm__("prefetchw (%0)" : : "r"(line)); // which compilers emit only for named CPUs
#else
    __builtin_prefetch((const void *)line, 1);
#endif
}
