// The one pool of threads among which reading, symbolizing, sorting, grouping and compressing are
// shared. There is a thread for each CPU that the host may use, or KPERF_THREADS of them, the
// caller included; they start on first use.
//
// Whoever waits for work that no thread has begun does it itself. So work may start more work, and
// all of it gets done without any other thread, as it is during live capture. A result must not
// depend on how many threads there are, or on which did what. No job may call Lua.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define KP_MAX_THREADS 16

// Warns if KPERF_THREADS is nonsense. For the loop thread.
void kp_workers_check_setting(void);

// How many threads would share work now, the caller included.
size_t kp_workers_count(void);

// While holds outnumber releases, the pool leaves the CPUs to the target.
void kp_workers_hold(void);
void kp_workers_release(void);

// Work to do meanwhile. Embed it in a struct of your own, and set `run`.
struct kp_task {
    void (*run)(struct kp_task *task);

    // The pool's own.
    struct kp_task *next;
    const struct kp_task *parent; // that is waiting for it in kp_parallel; may be NULL
    enum {
        KP_TASK_IDLE,
        KP_TASK_QUEUED,
        KP_TASK_RUNNING,
    } state;
};

// Each start needs a wait before the task is started again or freed.
void kp_task_start(struct kp_task *task);
// Returns at once for a task that is zeroed, or done.
void kp_task_wait(struct kp_task *task);

// `slot` is below KP_MAX_SLOTS, and no two calls have the same one at once: it indexes scratch
// space.
typedef void kp_job(void *context, size_t index, size_t slot);

#define KP_MAX_SLOTS (2 * KP_MAX_THREADS)

// Calls `job` for each index below `count`, and waits for all. Slots are below KP_MAX_THREADS.
void kp_parallel(size_t count, kp_job *job, void *context);

// The same for `produce`, and then on this thread and in order `consume`, with the same slot. Only
// a few are produced ahead. Returns false as soon as `consume` does.
bool kp_parallel_ordered(size_t count, kp_job *produce,
                         bool (*consume)(void *context, size_t index, size_t slot), void *context);
