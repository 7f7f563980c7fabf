#pragma once

#include <stddef.h>

#define KP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KP_MAX(a, b) ((a) > (b) ? (a) : (b))

// -1, 0 or 1, as qsort wants.
#define KP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

// The struct of `type` whose `member` lies at `pointer`.
#define KP_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define KP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

// For a function that is to be specialized for the constants that it is called with.
#define KP_INLINED static inline __attribute__((always_inline))

#define KP_CACHE_LINE_BYTES 64

// Calls `function(&variable)` when the variable leaves scope, by a Lua error too.
#define KP_CLEANUP(function) __attribute__((cleanup(function)))
