// What /proc says of tasks now. A task may exit at any moment, so absence is no error.
#pragma once

#include "base/vec.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    KP_COMM_SIZE = 16
};

typedef KP_VEC(pid_t) kp_pids;

struct kp_task_stat {
    char comm[KP_COMM_SIZE];
    bool dead; // a zombie
    pid_t parent;
    uint64_t start_ticks; // with the id, it tells a task from a later one
    uint64_t first_sp;    // the stack pointer that its program started with; 0 if hidden
    uint64_t heap_start;  // the same
};

bool kp_procfs_stat(pid_t tid, struct kp_task_stat *stat);

// The process that `tid` is a thread of; 0 if there is none.
pid_t kp_procfs_process_of(pid_t tid);

// These append. They return false, with errno set, if the list could not be opened.
bool kp_procfs_processes(kp_pids *pids);
bool kp_procfs_threads(pid_t pid, kp_pids *tids);

// The id that was given out last in our pid namespace; 0 if the kernel does not say.
pid_t kp_procfs_last_id(void);

// The `start_ticks` of a task that starts now.
uint64_t kp_procfs_now_ticks(void);
