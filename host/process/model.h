// Threads and address spaces through time. Changes come in order of time; questions may be about
// any moment that has not been forgotten. For the loop thread only.
#pragma once

#include "process/procfs.h"
#include "process/space.h"
#include "symbol/loader/modules.h"

// Android's recordings name a process after its package, beyond the kernel's 15 bytes.
#define KP_THREAD_NAME_SIZE 96

struct kp_model;

enum kp_change_kind {
    KP_CHANGE_FORK, // of a process or a thread
    KP_CHANGE_EXEC,
    KP_CHANGE_RENAME,
    KP_CHANGE_MAP,
    KP_CHANGE_EXIT,
};

struct kp_change {
    enum kp_change_kind kind;
    uint64_t time_ns;
    pid_t pid;
    pid_t tid;
    pid_t parent_pid; // of a fork
    pid_t parent_tid;
    const char *comm;        // after an exec or rename
    struct kp_mapped mapped; // of a map
};

// What a thread id meant for a while.
struct kp_thread {
    struct kp_thread *previous;
    uint64_t since_ns;
    uint64_t exited_ns; // or 0
    pid_t pid;
    char comm[KP_THREAD_NAME_SIZE]; // padded with zeros
    bool named;                     // else `comm` is not known
};

// Borrows `modules`. A live model asks /proc about tasks that no change has told it of.
struct kp_model *kp_model_new(struct kp_modules *modules, bool live);
void kp_model_free(struct kp_model *model);

// `file` is what was caught of a mapping: borrowed, and may be NULL.
void kp_model_apply(struct kp_model *model, const struct kp_change *change, struct kp_file *file);

// Reads a live process's threads and mappings now, while it is sure to be there.
void kp_model_snapshot(struct kp_model *model, pid_t pid);

// From now on, snapshots take in the mappings of data too.
void kp_model_include_data(struct kp_model *model);

// Changes were lost at that time, so what is known may be wrong from then on.
void kp_model_distrust(struct kp_model *model, uint64_t time_ns);

// These never give NULL. The results are valid until the next change.
const struct kp_space *kp_model_space(struct kp_model *model, pid_t pid, uint64_t time_ns);
const struct kp_thread *kp_model_thread(struct kp_model *model, pid_t pid, pid_t tid,
                                        uint64_t time_ns);

// False once a thread has exited and been forgotten.
bool kp_model_remembers(const struct kp_model *model, pid_t tid);

// Drops what only a question about a time before `time_ns` would need.
void kp_model_forget(struct kp_model *model, uint64_t time_ns);
