#include "base/workers.h"

#include "base/console.h"
#include "base/macros.h"
#include "base/thread.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock;
    pthread_cond_t queued;
    pthread_cond_t finished;
    struct kp_task *first;
    size_t started; // threads
    size_t wanted;  // with the caller; 0 until it is asked for
    size_t holds;
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .queued = PTHREAD_COND_INITIALIZER,
    .finished = PTHREAD_COND_INITIALIZER,
};

static _Thread_local const struct kp_task *running;

// 0 if it is not set, and negative if it is no number of threads.
static long threads_set(void)
{
    const char *setting = getenv("KPERF_THREADS");
    if (!setting || !setting[0])
        return 0;
    char *end;
    long count = strtol(setting, &end, 10);
    return *end || count < 1 ? -1 : count;
}

void kp_workers_check_setting(void)
{
    if (threads_set() < 0)
        kp_warn("KPERF_THREADS is \"%s\", so there is a thread for each CPU\n"
                "  set it to a whole number from 1 to %d",
                getenv("KPERF_THREADS"), KP_MAX_THREADS);
}

static size_t threads_wanted(void)
{
    long count = threads_set();
    cpu_set_t allowed;
    // The call fails only on a machine with more CPUs than the set holds.
    if (count < 1)
        count = sched_getaffinity(0, sizeof(allowed), &allowed) ? CPU_SETSIZE : CPU_COUNT(&allowed);
    return KP_MIN(count, KP_MAX_THREADS);
}

// These three need the lock.

static size_t threads_allowed(void)
{
    if (!pool.wanted)
        pool.wanted = threads_wanted();
    return pool.holds ? 1 : pool.wanted;
}

// The link that points to a queued task, or with NULL the queue's end.
static struct kp_task **link_to(const struct kp_task *task)
{
    struct kp_task **link = &pool.first;
    while (*link != task)
        link = &(*link)->next;
    return link;
}

static void run_queued(struct kp_task *task)
{
    *link_to(task) = task->next;
    task->state = KP_TASK_RUNNING;
    pthread_mutex_unlock(&pool.lock);
    const struct kp_task *outer = running;
    running = task;
    task->run(task);
    running = outer;
    pthread_mutex_lock(&pool.lock);
    task->state = KP_TASK_IDLE;
    pthread_cond_broadcast(&pool.finished);
}

static void *work(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "kperf-worker");
    pthread_mutex_lock(&pool.lock);
    for (;;) {
        if (pool.first && !pool.holds)
            run_queued(pool.first);
        else
            pthread_cond_wait(&pool.queued, &pool.lock);
    }
    return NULL;
}

size_t kp_workers_count(void)
{
    pthread_mutex_lock(&pool.lock);
    size_t count = threads_allowed();
    pthread_mutex_unlock(&pool.lock);
    return count;
}

void kp_workers_hold(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.holds++;
    pthread_mutex_unlock(&pool.lock);
}

void kp_workers_release(void)
{
    pthread_mutex_lock(&pool.lock);
    pool.holds--;
    pthread_mutex_unlock(&pool.lock);
}

void kp_task_start(struct kp_task *task)
{
    pthread_mutex_lock(&pool.lock);
    task->state = KP_TASK_QUEUED;
    task->next = NULL;
    *link_to(NULL) = task;
    if (!pool.holds) {
        pthread_t thread;
        if (pool.started + 1 < threads_allowed() && kp_thread_start(&thread, work, NULL) == 0) {
            pthread_detach(thread);
            pool.started++;
        }
        pthread_cond_signal(&pool.queued);
        if (task->parent)
            pthread_cond_broadcast(&pool.finished);
    }
    pthread_mutex_unlock(&pool.lock);
}

// A queued task that `task` is waiting for, or else `task` itself.
static struct kp_task *part_of(struct kp_task *task)
{
    for (struct kp_task *queued = pool.first; queued; queued = queued->next) {
        for (const struct kp_task *above = queued->parent; above; above = above->parent) {
            if (above == task)
                return queued;
        }
    }
    return task;
}

// Until `task` is done, runs it, or else a part of it or any of the `count` tasks at `others` that
// none has begun.
static void wait_helping(struct kp_task *task, struct kp_task *const *others, size_t count)
{
    pthread_mutex_lock(&pool.lock);
    while (task->state != KP_TASK_IDLE) {
        struct kp_task *next = part_of(task);
        for (size_t i = 0; i < count && next->state != KP_TASK_QUEUED; i++)
            next = others[i];
        if (next->state == KP_TASK_QUEUED)
            run_queued(next);
        else
            pthread_cond_wait(&pool.finished, &pool.lock);
    }
    pthread_mutex_unlock(&pool.lock);
}

void kp_task_wait(struct kp_task *task)
{
    wait_helping(task, NULL, 0);
}

struct jobs {
    kp_job *job;
    void *context;
    size_t count;
    atomic_size_t next;
};

struct share {
    struct kp_task task;
    struct jobs *jobs;
    size_t index;
    size_t slot;
};

static void take_jobs(struct kp_task *task)
{
    const struct share *share = KP_CONTAINER(task, struct share, task);
    struct jobs *jobs = share->jobs;
    for (size_t index; (index = atomic_fetch_add(&jobs->next, 1)) < jobs->count;)
        jobs->job(jobs->context, index, share->slot);
}

void kp_parallel(size_t count, kp_job *job, void *context)
{
    struct jobs jobs = {.job = job, .context = context, .count = count};
    struct share shares[KP_MAX_THREADS];
    size_t threads = count > 1 ? kp_workers_count() : 1;
    threads = KP_MIN(threads, count);
    for (size_t slot = 0; slot < threads; slot++) {
        shares[slot] = (struct share){
            .task = {.run = take_jobs, .parent = running}, .jobs = &jobs, .slot = slot};
        if (slot > 0)
            kp_task_start(&shares[slot].task);
    }
    if (threads > 0)
        take_jobs(&shares[0].task);
    for (size_t slot = 1; slot < threads; slot++)
        kp_task_wait(&shares[slot].task);
}

static void take_one_job(struct kp_task *task)
{
    const struct share *share = KP_CONTAINER(task, struct share, task);
    share->jobs->job(share->jobs->context, share->index, share->slot);
}

bool kp_parallel_ordered(size_t count, kp_job *produce,
                         bool (*consume)(void *context, size_t index, size_t slot), void *context)
{
    struct jobs jobs = {.job = produce, .context = context};
    struct share shares[KP_MAX_SLOTS] = {0};
    size_t threads = count > 1 ? kp_workers_count() : 1;
    size_t window = 2 * threads;
    window = window > 2 ? window : 1;
    size_t started = 0;
    bool ok = true;
    for (size_t index = 0; index < started || (ok && index < count); index++) {
        for (; ok && started < KP_MIN(count, index + window); started++) {
            struct share *share = &shares[started % window];
            *share = (struct share){{.run = take_one_job}, &jobs, started, started % window};
            if (window > 1)
                kp_task_start(&share->task);
            else
                take_one_job(&share->task);
        }
        struct kp_task *in_turn[KP_MAX_SLOTS];
        for (size_t i = index; i < started; i++)
            in_turn[i - index] = &shares[i % window].task;
        wait_helping(&shares[index % window].task, in_turn, started - index);
        ok = ok && consume(context, index, index % window);
    }
    return ok;
}
