// Work on many rows, cut into consecutive parts for the worker pool.
#pragma once

#include <stddef.h>

#define KP_MAX_PARTS 16

// Loops take this many rows at a time, so that what they work out stays in the nearest cache.
#define KP_BLOCK_ROWS 512

// The rows from `first` up to but without `end`.
struct kp_part {
    size_t index;
    size_t first;
    size_t end;
};

// How many parts `rows` are worth if each needs a table of `slots` items of its own. It does not
// depend on the number of threads, so neither does the rounding of a sum over the parts.
size_t kp_parts_count(size_t rows, size_t slots);

// At most a part for each thread, for work whose result is the same however it is cut.
size_t kp_parts_for_threads(size_t rows, size_t slots);

struct kp_part kp_part_at(size_t rows, size_t parts, size_t index);

typedef void kp_part_job(void *context, struct kp_part part);

// Calls `job` for each of `parts` parts, and waits for all.
void kp_parts_run(size_t rows, size_t parts, kp_part_job *job, void *context);

// The size of the block that starts at `first`.
static inline size_t kp_block_size(struct kp_part part, size_t first)
{
    return part.end - first < KP_BLOCK_ROWS ? part.end - first : KP_BLOCK_ROWS;
}
