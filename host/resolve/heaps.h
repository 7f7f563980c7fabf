// Tells which anonymous mapping is the start of a process's heap, which its record has not said
// since Linux 6.6. For the sideband reader, on the collector thread.
#pragma once

#include "process/model.h"

struct kp_heap_search {
    pid_t pid;
    uint64_t start; // of the heap; 0 until it is known
    uint64_t reads; // of /proc
    // What the exec mapped, if it was seen. The vDSO comes last.
    bool has_seen_exec;
    uint64_t program_end;
    uint64_t vdso;
};

// Zeroed, it is ready. It remembers a few recent processes.
struct kp_heaps {
    struct kp_heap_search recent[64];
};

// Takes in each change in turn. True for the mapping of a heap that is called anonymous.
bool kp_heaps_observe(struct kp_heaps *heaps, const struct kp_change *change);
