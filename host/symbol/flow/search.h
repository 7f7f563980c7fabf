// Runs a symbolic machine along the paths through a function, each instruction once.
//
// A call may never return, and then what follows it is other code. So paths that pass fewer calls
// are tried first, and each tells of the calls that it has passed.
#pragma once

#include "symbol/flow/machine.h"

// Machine code, by file offset or by address.
struct kp_text {
    const struct kp_isa *isa;
    // Copies KP_LONGEST_INSTRUCTION bytes.
    bool (*read)(void *context, uint64_t position, uint8_t *bytes);
    void *context;
    size_t budget; // the instructions that may still be run, in all searches
};

struct kp_path {
    struct kp_machine machine;
    uint64_t position;
    bool has_called;
    bool has_made_system_call;
    struct kp_value sp_at_call; // of the call at which it was highest
    uint64_t callee;            // of that call; 0 unless it is direct
};

void kp_path_start(struct kp_path *path, const struct kp_text *text, uint64_t position);

// Notes a call at the path's position, from which it has just returned.
void kp_path_call(struct kp_path *path, uint64_t callee);

// Whether `path` has reached what is looked for. It is asked before each instruction with a `next`
// of NULL, and again with the instruction if that may pass control elsewhere.
typedef bool kp_goal(const struct kp_path *path, const struct kp_executed *next, void *context);

// Goes on from `path`, and leaves it at the goal if it finds that.
bool kp_path_search(struct kp_path *path, struct kp_text *text, kp_goal *goal, void *context);
