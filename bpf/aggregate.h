// What compiled probes write and the host reads. lua/kperf/internal/bpf/layout.lua gives the same
// offsets to the compiler, and places the fields that a script names.
#pragma once

#include <linux/types.h>

// Every aggregation and map has a control block: the one value of a BPF_F_MMAPABLE array.
// An aggregation's is followed by a kp_gate for each possible CPU.
struct kp_control {
    __u64 lost;   // adds or sets that found no room; it only grows
    __u64 own[2]; // by buffer: entries made for one CPU alone. Zero it once that is drained.
    __u64 unused[5];
};

// An aggregation is double-buffered: two BPF_MAP_TYPE_HASH maps with BPF_F_NO_PREALLOC. Probes fill
// one while the host drains the other. Around each add a probe does, atomically:
//
//     buffer = fetch_add(&gate->entered, 2) & 1;  ...  add(&gate->left[buffer], 2);
//
// To take a buffer, the host does for each CPU `n = exchange(&gate->entered, !buffer) & ~1`, waits
// until `gate->left[buffer] == n`, and zeroes that. No probe is in the buffer then, so reading and
// deleting it loses nothing; where every n is 0 it is empty. The wait is as long as one add,
// unless that is preempted.
//
// In the baseline a probe can only add and then read `entered`, so it may be counted in one buffer
// and use the other. There the host flips just the lowest bit and zeroes nothing, and waits for a
// moment at which as many have left as have entered.
struct kp_gate {
    __u64 entered;
    __u64 left[2];
    __u64 unused[5];
};

// The CPU is part of the key, since a per-CPU map takes memory on all CPUs for each key and, unless
// preallocated, fails in a burst of new ones. After KP_OWN_ENTRIES in a buffer, all CPUs share the
// further ones. So a buffer holds `max_entries - KP_OWN_ENTRIES` keys on any number of CPUs.
#define KP_OWN_ENTRIES 30000
#define KP_SHARED_CPU 0xffffffff

// The script's keys follow. The host merges entries that differ only in `cpu`.
struct kp_key_head {
    __u32 cpu;
    __s32 bucket; // 0 but in a histogram
};

// A histogram has an entry for each key and bucket. Values below 16 are their own bucket. A larger
// one whose top bit is number `n` is in 8 * (n - 3) + (value >> (n - 3)), so that bucket `b` starts
// at (8 + b % 8) << (b / 8 - 1). A negative value is in minus the bucket of its magnitude.
#define KP_LAST_BUCKET 488

// An entry's value. That of a count ends before `sum`.
struct kp_cell {
    __u64 time_ns; // when the entry was made, if its key has a stack
    __u64 count;
    __s64 sum;
    __s64 min;
    __s64 max;
};

// The value of a bpf.map (a hash map, keyed by the script's keys alone, or by 8 zero bytes if it
// has none) or of a bpf.per_thread (task storage). The script's value follows. If a key is a
// code or data address, the head is a whole kp_stack_head, of the process that set the value.
struct kp_slot_head {
    __u64 set; // 0: no value. If the key has a stack, the time at which it was set.
};

// A stack is stored whole, in keys too, so no two are ever taken for one. After this come
// KP_KEY_FRAMES addresses of the kernel's, of the user's, or of both in that order. Each part is
// innermost first and filled up with zeros; one with no zero may have been cut. A code address
// has the same head, and then only itself.
#define KP_KEY_FRAMES 127

struct kp_stack_head {
    __u64 time_ns; // 0 in a key
    __u32 pid;     // as the host sees it; 0 in a stack of the kernel's alone
    __u32 execs;   // tells apart the programs that one process has run
};
