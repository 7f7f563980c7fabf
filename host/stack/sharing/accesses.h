// Sorts loads and stores by the cache line that they touch, in whichever process. For sharing.c.
#pragma once

#include "table/table.h"

struct kp_sharing_options {
    uint32_t line_size;
    int64_t window_ns;
    int64_t min_latency; // of loads; stores are all kept, since they are the writers
    bool physical;
    bool readonly;
};

enum kp_access_flags {
    KP_ACCESS_LOAD = 1,
    KP_ACCESS_STORE = 2,   // an atomic update too
    KP_ACCESS_SOURCED = 4, // it is known where its data came from
    KP_ACCESS_TRANSFER = 8,
};

// Zeroed, it is empty.
struct kp_line_accesses {
    const struct kp_column *addresses, *tids; // the rest may be NULL
    const struct kp_column *pids, *times, *latencies, *ips;
    uint8_t *flags; // by row
    bool knows_sources;
    // The rows of each line that has several threads or a transfer, line after line.
    uint32_t *rows;
    KP_VEC(uint32_t) line_ends;
};

bool kp_line_accesses_read(struct kp_line_accesses *accesses, struct kp_table *table,
                           const struct kp_sharing_options *options, struct kp_error *err);
void kp_line_accesses_free(struct kp_line_accesses *accesses);

// Of a column of numbers, which may be NULL; 0 if it is missing.
static inline int64_t kp_number_or_zero(const struct kp_column *column, size_t row)
{
    if (column && column->type != KP_TYPE_DOUBLE)
        return column->type == KP_TYPE_INT32 ? column->int32s[row] : column->int64s[row];
    double number = column ? column->doubles[row] : 0;
    return number > -0x1p62 && number < 0x1p62 ? (int64_t)number : 0;
}
