// Allocation that does not return on failure: the host ends with a message and status 1.
// So a size that comes from a file or a profiled process must be bounded before it gets here.
#pragma once

#include "base/macros.h"

#include <stdlib.h>

#define KP_ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

// Zeroed. Release all of these with free().
KP_ALLOCATES void *kp_alloc(size_t count, size_t size);
// Added bytes are not zeroed.
KP_ALLOCATES void *kp_realloc(void *block, size_t count, size_t size);
// The same two for an array that is filled from its start. A large one gets huge pages, since
// taking the faults of small ones costs more than filling them.
KP_ALLOCATES void *kp_alloc_dense(size_t count, size_t size);
KP_ALLOCATES void *kp_realloc_dense(void *block, size_t count, size_t size);
// As kp_realloc_dense, but it copies the first `used` items to a new block. That is for an array
// that is read at random, since one that grows in place keeps its small pages.
KP_ALLOCATES void *kp_move_dense(void *block, size_t used, size_t count, size_t size);
// Asks huge pages for a block from malloc itself, which may be NULL, and returns it.
void *kp_with_huge_pages(void *array, size_t bytes);
// For a block that is about to be written in full, or NULL: has the kernel give it all its pages in
// one call, which is cheaper than a fault for each. Returns it.
void *kp_populated(void *block, size_t bytes);
KP_ALLOCATES void *kp_memdup(const void *bytes, size_t size);
KP_ALLOCATES char *kp_strdup(const char *text);
KP_ALLOCATES char *kp_format(const char *format, ...) KP_PRINTF(1);

_Noreturn void kp_out_of_memory(void);

#define KP_NEW(type) ((type *)kp_alloc(1, sizeof(type)))

static inline void kp_free_pointer(void *pointer_to_block)
{
    free(*(void **)pointer_to_block);
}

// Frees a local pointer when it leaves scope.
#define KP_AUTO_FREE KP_CLEANUP(kp_free_pointer)
