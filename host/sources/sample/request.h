// What a script asks a sampler for, and the events that this kernel will take for it.
#pragma once

#include "perf/events/event.h"
#include "perf/fanout.h"

enum kp_stack_mode {
    KP_STACK_NONE,
    KP_STACK_FRAME_POINTERS,
    KP_STACK_DWARF,
};

enum kp_sample_backend {
    KP_SAMPLE_BEST,
    KP_SAMPLE_PERF, // events on threads, and perf's dumps
    KP_SAMPLE_BPF,  // events on CPUs, and the walker: see backend.h
};

// An event to read at each sample.
struct kp_sample_counter {
    const char *event;
    const char *column;
};

struct kp_sample_request {
    struct kp_target *target;
    const char *event;
    const char *label; // what rows call it
    int syscall;       // the number of the call, if it is the tracepoint of one; else -1
    uint64_t hz;       // with neither this nor a period, the event's own or its kind's default
    uint64_t period;
    enum kp_stack_mode stack;
    enum kp_sample_backend backend;
    uint64_t fields;             // more PERF_SAMPLE_ bits
    uint64_t branch_sample_type; // for PERF_SAMPLE_BRANCH_STACK
    const struct kp_sample_counter *counters;
    size_t counter_count;
    const char *symbols; // a directory of more debug files, or NULL
    size_t ring_bytes;   // for each CPU; 0 to go by the rate
    size_t memory;
    uint64_t keep_ns; // unless 0, the length of its history
    bool paused;
};

// Zeroed, it is empty.
struct kp_sample_group {
    KP_VEC(struct kp_event *) events; // the sampled one, then the counters
    KP_VEC(struct kp_fanout_event) members;
    struct perf_event_attr layout; // the first leader's
    struct kp_ring_sizes ring_sizes;
    bool user_only;          // for want of privilege
    bool without_inheriting; // this kernel cannot read counters at the samples of later threads
};

// Free the group after a failure too.
bool kp_sample_group_resolve(struct kp_sample_group *group, const struct kp_sample_request *request,
                             struct kp_error *err);
void kp_sample_group_free(struct kp_sample_group *group);

// Changes a resolved group for events on whole CPUs; and for stacks that a program takes. If that
// `follows` the sample, perf still takes the kernel's frames, and the user's stack pointer and
// program counter, in that order.
void kp_sample_group_widen(struct kp_sample_group *group);
bool kp_sample_group_drop_stacks(struct kp_sample_group *group, bool follows,
                                 const struct kp_sample_request *request, struct kp_error *err);

// If the event `fd` is a clock, on the `nth` of `count` whole CPUs, gives it a period of its own.
void kp_sample_group_detune(const struct kp_sample_group *group, int fd, size_t nth, size_t count);

// The period that was asked of a clock.
uint64_t kp_sample_tick_ns(const struct perf_event_attr *clock);

// Whether this machine can sample on `cycles`.
bool kp_sample_has_cycles(void);
