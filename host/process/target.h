// What a live source watches: some tasks, some cgroups or everything, on some or all CPUs.
// Counted. For the loop thread only.
#pragma once

#include "base/cpuset.h"
#include "process/cgroup.h"

enum kp_target_kind {
    KP_TARGET_MACHINE, // whatever runs on `cpus`
    KP_TARGET_TASKS,
    KP_TARGET_CGROUPS,
};

struct kp_task_id {
    pid_t pid;
    pid_t tid;
};

typedef KP_VEC(struct kp_task_id) kp_tasks;

// A process or thread that the user named.
struct kp_target_root {
    pid_t pid;
    pid_t tid; // 0 for the whole process
    int pidfd; // of an attached process; else -1
    uint64_t start_ticks;
};

struct kp_target {
    unsigned references;
    enum kp_target_kind kind;
    struct kp_cpuset cpus; // for the source that is being opened: see kp_target_update_cpus
    bool cpus_given;       // else they are all that are online
    KP_VEC(struct kp_target_root) roots;
    KP_VEC(struct kp_cgroup) cgroups;
    bool children; // it includes the processes that its tasks fork from `since_ticks` on
    uint64_t since_ticks;
    pid_t since_id;   // the last that had been given out by then
    pid_t supervisor; // of a launched command; else 0
    // The command has yet to exec: open its events disabled, with enable_on_exec. Disabling does
    // not cancel that, so to start or pause an event meanwhile, open it anew.
    bool held;
    uint32_t expected_runtimes;    // by that command: see kp_runtimes_of_command
    KP_VEC(char *) expected_files; // the paths of those runtimes, where they are known
    struct kp_sideband *sideband;  // the one that its sources share, while they do
    struct kp_scope *scope;        // likewise, for its BPF programs
};

// The machine, until something is added. `cpus` is a CPU list or NULL.
struct kp_target *kp_target_new(const char *cpus, bool children, struct kp_error *err);
struct kp_target *kp_target_retain(struct kp_target *target);
void kp_target_release(struct kp_target *target);

// CPUs come and go, so call this before opening events on `cpus`. It fails if a given one has gone.
bool kp_target_update_cpus(struct kp_target *target, struct kp_error *err);

// Returns a descriptor, the target's, that becomes readable when the process exits; or -1.
int kp_target_add_process(struct kp_target *target, pid_t pid, struct kp_error *err);
bool kp_target_add_thread(struct kp_target *target, pid_t tid, struct kp_error *err);
bool kp_target_add_cgroup(struct kp_target *target, const char *name, struct kp_error *err);
void kp_target_add_held(struct kp_target *target, pid_t pid, pid_t supervisor);

// Whether `cgroup`, one of the target's, lies within another of them or repeats an earlier one.
bool kp_target_covers_twice(const struct kp_target *target, const struct kp_cgroup *cgroup);

// Whether any named process or thread is left.
bool kp_target_alive(const struct kp_target *target);

// Empties a target that has ended, so that it holds no descriptor and no id that may be reused.
void kp_target_forget_tasks(struct kp_target *target);

// Whether it names single threads, not processes.
bool kp_target_is_threads(const struct kp_target *target);

// Whether the threads that its tasks start belong to it: true but for single threads.
bool kp_target_inherits(const struct kp_target *target);

// Appends the processes that it has now, of any kind of target.
bool kp_target_processes(const struct kp_target *target, kp_pids *pids, struct kp_error *err);

// Appends the threads that a target of tasks has now.
bool kp_target_threads(const struct kp_target *target, kp_tasks *threads, struct kp_error *err);

// Appends the threads that these processes have now.
bool kp_threads_of(const kp_pids *pids, kp_tasks *threads, struct kp_error *err);
