// Control groups, in whichever hierarchy has the perf_event controller: v1 or v2.
#pragma once

#include "base/error.h"
#include "process/procfs.h"

struct kp_cgroup {
    char *name; // as the user gave it
    char *path; // of its directory
    int fd;     // of that directory, as perf_event_open takes it
    bool v2;
};

// `name` is a path inside the hierarchy, or the directory's whole path.
bool kp_cgroup_open(struct kp_cgroup *cgroup, const char *name, struct kp_error *err);
void kp_cgroup_close(struct kp_cgroup *cgroup);

// The inode number of its directory, by which the kernel knows it.
uint64_t kp_cgroup_id(const struct kp_cgroup *cgroup);

// Appends the processes that are now in it or below it.
void kp_cgroup_processes(const struct kp_cgroup *cgroup, kp_pids *pids);
