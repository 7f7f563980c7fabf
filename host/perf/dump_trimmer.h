// Finds how much of a live sample's stack dump holds frames. Above a first thread's outermost one
// lie its arguments, its environment and a random gap: often most of the dump.
#pragma once

#include "perf/parse.h"

// Zeroed, it is ready. Used by one thread.
struct kp_dump_trimmer {
    struct kp_stack_top {
        pid_t pid;
        uint64_t end; // of its stack's mapping, which an exec moves
        uint64_t first_sp;
        uint64_t read_ns;
    } recent[64];
};

// The bytes to keep. It reads /proc the first time that it sees a program.
size_t kp_dump_needed(struct kp_dump_trimmer *trimmer, const struct kp_sample *sample);
