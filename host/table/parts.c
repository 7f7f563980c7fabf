#include "table/parts.h"

#include "base/macros.h"
#include "base/workers.h"

// Fewer take less time than waking a thread does.
#define LEAST_ROWS 32768

// Clearing and merging a part's table must stay a small share of its work.
#define ROWS_A_SLOT 4

size_t kp_parts_count(size_t rows, size_t slots)
{
    size_t parts = 1;
    while (parts < KP_MAX_PARTS && rows / (2 * parts) >= KP_MAX(LEAST_ROWS, ROWS_A_SLOT * slots))
        parts *= 2;
    return parts;
}

size_t kp_parts_for_threads(size_t rows, size_t slots)
{
    size_t parts = kp_parts_count(rows, slots), threads = parts > 1 ? kp_workers_count() : 1;
    return KP_MIN(parts, threads);
}

struct kp_part kp_part_at(size_t rows, size_t parts, size_t index)
{
    return (struct kp_part){index, rows * index / parts, rows * (index + 1) / parts};
}

struct run {
    size_t rows, parts;
    kp_part_job *job;
    void *context;
};

static void run_part(void *context, size_t index, size_t slot)
{
    (void)slot;
    const struct run *run = context;
    run->job(run->context, kp_part_at(run->rows, run->parts, index));
}

void kp_parts_run(size_t rows, size_t parts, kp_part_job *job, void *context)
{
    kp_parallel(parts, run_part, &(struct run){rows, parts, job, context});
}
