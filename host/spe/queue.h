// One buffer's pieces, decoded into blocks of records that have their times and threads.
#pragma once

#include "spe/clock.h"
#include "spe/decoder.h"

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

struct kp_spe_damage {
    uint64_t bad_bytes;
    uint64_t damaged;    // records that were given all the same
    uint64_t unfinished; // records without an end, which were not
};

// Zero it, and set the first three members.
struct kp_spe_queue {
    kp_spe_fetch *fetch;
    void *context;
    uint32_t buffer;

    struct kp_spe_decoder decoder;
    struct kp_spe_piece piece; // what is left of it
    size_t switches_passed;
    bool in_fragment;      // the next record may be the rest of one that was overwritten
    uint64_t repeat_ticks; // unless 0, records up to this time have been given before
    uint64_t last_ticks;
    uint64_t last_time;
};

// Zero it, and set `room.count`. Its owner frees `memory`, which is allocated at first use.
struct kp_spe_block {
    struct kp_spe_room room;
    void *memory;
    struct kp_spe_digest *first;
    struct kp_spe_digest *end;
    struct kp_spe_damage damage; // that was met in filling it
};

// Leaves `block` empty only if there is no piece now. A record's time stays in ticks where there is
// no clock, is that of the record before if it has none, and is never UINT64_MAX.
// Unless it is empty, its `end` may be read, and holds anything.
void kp_spe_queue_fill(struct kp_spe_queue *queue, struct kp_spe_block *block);
