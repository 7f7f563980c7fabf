// The buffers of one capture, live or recorded, as one run of records in order of time, each with
// its thread. Used by one thread.
#pragma once

#include "spe/clock.h"
#include "spe/record.h"

#include <stddef.h>

// From this time on, that thread ran where the buffer was being filled.
struct kp_spe_switch {
    uint64_t time_ns;
    pid_t pid;
    pid_t tid;
};

// A stretch of one buffer's stream, and what is known about it.
struct kp_spe_piece {
    const uint8_t *bytes;
    size_t size;
    uint64_t offset; // in the stream. A record goes on in the next piece only if that follows on
    // It starts a copy of a buffer that is overwritten: perhaps within a record, and perhaps with
    // records that the copy before it had.
    bool starts_snapshot;
    const struct kp_spe_clock *clock; // or NULL
    uint64_t latest_ns;               // unless 0, a later timestamp is damaged, and is cut to this
    bool foreign_contexts;            // its context packets hold ids of another PID namespace
    pid_t owner;                      // the thread of a record that nothing else places; or -1

    const struct kp_spe_switch *switches; // in order of time
    size_t switch_count;
    const uint64_t *breaks; // ascending offsets, at which the hardware left a record unfinished
    size_t break_count;
};

// Gives the next piece of `buffer`, which stays valid until the next call for that buffer.
// False if there is none now.
typedef bool kp_spe_fetch(void *context, uint32_t buffer, struct kp_spe_piece *piece);

struct kp_spe_trace_totals {
    uint64_t bad_bytes;
    uint64_t damaged;    // records that were given all the same
    uint64_t unfinished; // records without an end, which were not
};

struct kp_spe_trace;

struct kp_spe_trace *kp_spe_trace_new(uint32_t buffer_count, kp_spe_fetch *fetch, void *context);
void kp_spe_trace_free(struct kp_spe_trace *trace); // takes NULL

// Has it ask again for the buffers that had no piece.
void kp_spe_trace_wake(struct kp_spe_trace *trace);

// Points `records` at the next ones whose time is at most `until`, and returns how many: 0 only
// if there are none. They are valid until the next call.
size_t kp_spe_trace_next(struct kp_spe_trace *trace, uint64_t until,
                         const struct kp_spe_record **records, size_t room);

// No piece will follow, so what is open now is unfinished.
void kp_spe_trace_finish(struct kp_spe_trace *trace);

struct kp_spe_trace_totals kp_spe_trace_totals(const struct kp_spe_trace *trace);
