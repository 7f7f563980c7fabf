// What count.bpf.c shares with the host.
#pragma once

#include <linux/types.h>

enum {
    KP_BPF_MAX_SLOTS = 64,
    KP_BPF_ANY_CPU = -1,
};

enum kp_bpf_scope {
    KP_BPF_EVERYONE,
    KP_BPF_PROCESSES, // `seeds` holds pids,
    KP_BPF_THREADS,   // tids,
    KP_BPF_CGROUPS,   // or the ids of cgroups
};

// Fixed before loading, so that the verifier cuts out what is not needed.
struct kp_bpf_count_settings {
    __u64 switch_slots; // a bit for each slot whose event is the context switch itself
    __u32 slot_count;
    __u32 scope;
    __u8 later_threads;
    __u8 later_processes;
    __u8 by_thread;
    __u8 by_cpu; // accounts that are not by thread always are, so that each has one writer
    __u8 by_cgroup;
    __u8 cgroup_v2;
    __u8 process_names; // an account has the name of its thread's process
};

// Mapped into the host.
struct kp_bpf_count_status {
    __u64 lost;    // turns of a task that found a map full, or whose start or end went unseen
    __u32 waiting; // for a seed's exec
    __u32 running;
};

struct kp_bpf_account_key {
    __u64 born_ns; // tells a thread from a later one with its id
    __u64 cgroup;
    __u32 pid;
    __u32 tid;
    __s32 cpu;
    __u32 unused;
};

// The host copies these while they grow. With the time missed in place of the time running, a
// torn copy does not look like multiplexing.
struct kp_bpf_sums {
    __u64 value;
    __u64 enabled_ns;
    __u64 missed_ns;
};

// In the map it is cut off after `slot_count` sums.
struct kp_bpf_account {
    __u64 serial; // no other account has had it
    __u64 closed; // its thread has exited; the host deletes that thread's accounts
    __u64 named_ns;
    char comm[16];
    struct kp_bpf_sums sums[KP_BPF_MAX_SLOTS];
};
