// Short workloads whose counts and addresses are known, to check a PMU against. They run in the
// calling thread, and the loops are in assembly, so that no compiler can change what they execute.
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

enum {
    KP_CHAIN_ALIGNMENT = 4096,
    KP_WORKLOAD_LOOP_BYTES = 16, // no loop is longer
};

// Writes to so many fresh pages: a page fault each.
bool kp_workload_touch(size_t pages, struct kp_error *err);

// Each of the `turns`, at least 1, is a subtraction and a branch. Returns the loop's address.
uintptr_t kp_workload_spin(uint64_t turns);

// A cycle of pointers in random order, `stride_bytes` apart. The caller frees it. NULL if
// there is no memory.
void **kp_chain_new(size_t links, size_t stride_bytes);

// Each of the `steps`, at least 1, is a load that needs the last one's result, a subtraction and a
// branch. Returns the address of the load, which begins the loop.
uintptr_t kp_workload_chase(void **chain, uint64_t steps);

struct kp_false_sharing {
    uintptr_t line; // thread `i` writes only the word at 8 * i, and reads only that at 16 + 8 * i
    pid_t tids[2];
};

// Two new threads use one cache line, `turns` times each.
bool kp_workload_share(uint64_t turns, struct kp_false_sharing *result, struct kp_error *err);
