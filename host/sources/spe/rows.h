// Turns SPE records into the rows of a table, wherever they come from. For the loop thread only.
#pragma once

#include "collect/source.h"
#include "resolve/resolver.h"
#include "spe/trace.h"
#include "table/table.h"

// Where a buffer was filled.
struct kp_spe_origin {
    int cpu;       // -1 if it followed a thread
    uint32_t midr; // 0 if unknown
};

struct kp_spe_rows;

// Copies `origins`, one for each buffer. `has_clock` says that the records' times are nanoseconds.
// `left_out` has a bit for each kp_spe_column that tables are not to have; with any, they have
// none of the rare ones either.
struct kp_spe_rows *kp_spe_rows_new(const struct kp_spe_origin *origins, size_t buffer_count,
                                    bool has_clock, uint32_t left_out);
void kp_spe_rows_free(struct kp_spe_rows *rows); // takes NULL

// Says that about so many more are coming before the next read.
void kp_spe_rows_expect(struct kp_spe_rows *rows, size_t count);

// Adds the records of `trace` up to the time `until`, `most` at most, and returns how many.
// `resolver` is NULL where no process is known.
size_t kp_spe_rows_add(struct kp_spe_rows *rows, struct kp_spe_trace *trace,
                       struct kp_resolver *resolver, uint64_t until, size_t most);

// A new table of the rows that were not yet taken, in order of time.
struct kp_table *kp_spe_rows_read(struct kp_spe_rows *rows, bool take);

// What the kernel says of a capture, in its PERF_RECORD_AUX and PERF_RECORD_LOST.
struct kp_spe_troubles {
    uint64_t truncations;
    uint64_t collisions;
    uint64_t lost_switches; // and other records beside the AUX data
    uint64_t noted;         // SPE records that a saved table's source had lost
    uint64_t dropped;       // SPE records, for want of memory
};

// Reports the totals that every SPE source has.
void kp_spe_rows_report(const struct kp_spe_rows *rows, const struct kp_spe_trace *trace,
                        struct kp_spe_troubles troubles, kp_stat_visitor *visit, void *context);
