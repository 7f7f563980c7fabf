// Finds the thread and the locations of SPE records. They come by the million, from few threads and
// mappings, so it remembers each answer of the process model with the times and addresses for
// which that holds.
#pragma once

#include "resolve/resolver.h"
#include "table/strings.h"

struct kp_spe_thread {
    uint64_t from_ns; // it holds for `span_ns` after this
    uint64_t span_ns;
    pid_t tid;
    pid_t pid; // -1 if unknown
    uint32_t comm;
    bool named;
};

struct kp_spe_range {
    uint64_t start;
    uint64_t size;
    uint64_t from_ns;
    uint64_t span_ns;
    pid_t pid;
    uint32_t location;
};

enum {
    KP_SPE_THREAD_SLOTS = 256,
    KP_SPE_RANGE_SETS = 512,
    KP_SPE_RANGE_WAYS = 4,
    KP_SPE_SET_SHIFT = 24, // addresses within so many bits share a set
};

// Zeroed, it remembers nothing. Zero it again whenever one of the first three members, or the
// model, has changed.
struct kp_spe_finder {
    struct kp_resolver *resolver; // NULL if no process is known
    struct kp_stacks *stacks;     // for locations
    struct kp_strings *strings;   // for names
    struct kp_spe_thread threads[KP_SPE_THREAD_SLOTS];
    struct kp_spe_range ranges[2][KP_SPE_RANGE_SETS][KP_SPE_RANGE_WAYS]; // of data, and of code
};

// The slow halves of the two below.
void kp_spe_look_up_thread(struct kp_spe_finder *finder, struct kp_spe_thread *slot, pid_t pid,
                           pid_t tid, uint64_t time_ns);
uint32_t kp_spe_look_up_location(struct kp_spe_finder *finder, struct kp_spe_range *set, pid_t pid,
                                 uint64_t address, uint64_t time_ns, bool is_code);

static inline bool kp_spe_thread_holds(const struct kp_spe_thread *thread, pid_t tid,
                                       uint64_t time_ns)
{
    return thread->tid == tid && time_ns - thread->from_ns < thread->span_ns;
}

// `pid` and `tid` may be -1. Valid until the next call.
static inline const struct kp_spe_thread *kp_spe_find_thread(struct kp_spe_finder *finder,
                                                             pid_t pid, pid_t tid, uint64_t time_ns)
{
    struct kp_spe_thread *slot = &finder->threads[(uint32_t)tid % KP_SPE_THREAD_SLOTS];
    if (!kp_spe_thread_holds(slot, tid, time_ns))
        kp_spe_look_up_thread(finder, slot, pid, tid, time_ns);
    return slot;
}

static inline uint32_t kp_spe_find_location(struct kp_spe_finder *finder, pid_t pid,
                                            uint64_t address, uint64_t time_ns, bool is_code)
{
    uint64_t hash = ((address >> KP_SPE_SET_SHIFT) + (uint64_t)pid * 8191) * 0x9e3779b97f4a7c15;
    struct kp_spe_range *set = finder->ranges[is_code][(hash >> 48) % KP_SPE_RANGE_SETS];
    for (const struct kp_spe_range *range = set; range < set + KP_SPE_RANGE_WAYS; range++) {
        if (address - range->start < range->size && range->pid == pid &&
            time_ns - range->from_ns < range->span_ns)
            return range->location;
    }
    return kp_spe_look_up_location(finder, set, pid, address, time_ns, is_code);
}
