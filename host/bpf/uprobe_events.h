// Uprobes as tracepoints, which a task's threads and children inherit. Those of the uprobe PMU
// cannot be: each copy would need privilege, and the file's name in the memory of the task that
// forks.
//
// A definition in tracefs is the one piece of kernel state that no descriptor owns. It does nothing
// while no event is open on it, and the kernel refuses to remove it while one is. So a sweep simply
// tries to remove every host's, and a small process that outlives the host makes the last one.
// Each has one uprobe, since older kernels would remove one of several even while it is in use.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KP_SWEEPER_NAME "kperf-lua-sweeper"

struct kp_uprobe_place {
    int file_fd;
    uint64_t offset;
    uint64_t semaphore_offset; // or 0
    bool on_return;
};

// Defines a uprobe, and gives the id of its tracepoint. No sweep removes it until the returned
// descriptor is closed, so open an event first. Returns -1 if tracefs or the kernel refuses.
int kp_uprobe_define(const struct kp_uprobe_place *place, uint64_t *id);

// Removes the definitions that are not in use. `tracefs` is its root. Async-signal-safe.
void kp_uprobe_sweep(int tracefs);

// The sweeper: a fresh run of this binary, with the host's pidfd and tracefs as descriptors 0
// and 1.
int kp_uprobe_sweeper_main(void);
