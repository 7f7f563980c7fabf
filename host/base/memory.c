#include "base/memory.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES (2 << 20)
#define LEAST_HUGE_BYTES (3 << 20)

// More than malloc adds to a block that it maps, and less than a page.
#define MALLOC_OVERHEAD_BYTES 64

// A smaller block mostly comes from memory that malloc has had before.
#define LEAST_POPULATED_BYTES (128 << 10)

// Linux has it from 5.14 on, and older headers lack it.
#define POPULATE_WRITE 23

void kp_out_of_memory(void)
{
    fflush(stdout);
    fputs("kperf-lua: out of memory\n"
          "  sample less often or for less time, or work through `:batches()` instead of "
          "`:collect()`\n",
          stderr);
    _exit(1);
}

static void *checked(void *block)
{
    if (!block)
        kp_out_of_memory();
    return block;
}

void *kp_alloc(size_t count, size_t size)
{
    return checked(calloc(KP_MAX(count, 1), KP_MAX(size, 1)));
}

void *kp_realloc(void *block, size_t count, size_t size)
{
    return checked(reallocarray(block, KP_MAX(count, 1), KP_MAX(size, 1)));
}

void *kp_with_huge_pages(void *array, size_t bytes)
{
    if (array && bytes >= LEAST_HUGE_BYTES) {
        // All of malloc's mapping: one that is advised in part can no longer grow in place.
        size_t before = (uintptr_t)array % (size_t)getpagesize();
        madvise((char *)array - before, before + malloc_usable_size(array), MADV_HUGEPAGE);
    }
    return array;
}

void *kp_populated(void *block, size_t bytes)
{
    if (block && bytes >= LEAST_POPULATED_BYTES) {
        size_t before = (uintptr_t)block % (size_t)getpagesize();
        madvise((char *)block - before, before + bytes, POPULATE_WRITE);
    }
    return block;
}

// From 6.7 on, Linux aligns a mapping of whole huge pages, which then has no small ones at its
// ends.
static size_t dense_bytes(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX)
        kp_out_of_memory();
    if (bytes < LEAST_HUGE_BYTES)
        return bytes;
    size_t pages = (bytes + MALLOC_OVERHEAD_BYTES + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES;
    return pages * HUGE_PAGE_BYTES - MALLOC_OVERHEAD_BYTES;
}

void *kp_alloc_dense(size_t count, size_t size)
{
    size_t bytes = dense_bytes(count, size);
    return kp_with_huge_pages(kp_alloc(bytes, 1), bytes);
}

void *kp_realloc_dense(void *block, size_t count, size_t size)
{
    size_t bytes = dense_bytes(count, size);
    return kp_with_huge_pages(kp_realloc(block, bytes, 1), bytes);
}

void *kp_move_dense(void *block, size_t used, size_t count, size_t size)
{
    void *moved = kp_realloc_dense(NULL, count, size);
    if (used > 0)
        memcpy(moved, block, used * size);
    free(block);
    return moved;
}

void *kp_memdup(const void *bytes, size_t size)
{
    void *copy = kp_realloc(NULL, size, 1);
    return size ? memcpy(copy, bytes, size) : copy;
}

char *kp_strdup(const char *text)
{
    return checked(strdup(text));
}

char *kp_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return checked(length < 0 ? NULL : text);
}
