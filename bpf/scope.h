// Which tasks belong to a target: the one value of an array map that scope.bpf.c keeps up to date
// and that every other program of that target reads. The host maps it.
#pragma once

#include <linux/types.h>

enum {
    KP_SCOPE_MAX_TIDS = 1 << 22, // PID_MAX_LIMIT
    KP_SCOPE_MAX_CPUS = 8192,
};

// Where the running kernel has some fields, for code that is loaded without relocation.
struct kp_task_offsets {
    __u32 pid; // in task_struct
    __u32 tgid;
    __u32 comm;
    __u32 perf_context; // 0 before Linux 6.2, where it is an array and no uprobe is inherited
    __u32 group_leader; // from here on, only outside the first pid namespace
    __u32 thread_pid;
    __u32 level; // in struct pid
    __u32 upid;  // in struct pid, of the one for the host's namespace
    __u32 nr;    // in struct upid
    __u32 ns;
};

struct kp_scope_state {
    __u16 limits_cpus;
    __u16 loses_threads; // they can leave it while they live
    __u32 host_level;    // of its pid namespace: 0 in the first, where ids need no translating
    __u64 host_ns;
    __u32 host_tgid;   // as the kernel numbers it
    __u32 awaited_pid; // a launched command, as the host numbers it, until its exec
    // Execs that left a member with no perf event. One that gains privilege loses those it
    // inherited.
    __u32 bare_execs;
    struct kp_task_offsets offsets;
    __u64 cpus[KP_SCOPE_MAX_CPUS / 64];
    // A bit for each thread, by the kernel's own id. It is set or cleared when an id is given out.
    __u64 threads[KP_SCOPE_MAX_TIDS / 64];
};

enum kp_scope_kind {
    KP_SCOPE_EVERYONE,
    KP_SCOPE_TASKS,   // `seeds` holds tids
    KP_SCOPE_CGROUPS, // or the ids of cgroups
};

struct kp_scope_settings {
    __u32 kind;
    __u8 later_threads;
    __u8 later_processes;
    __u8 cgroup_v2;
};
