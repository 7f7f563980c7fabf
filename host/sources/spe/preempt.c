#include "sources/spe/preempt.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>

#define PATIENCE_NS (10 * KP_NS_PER_MS)

// A thread that sleeps on one CPU.
struct sleeper {
    pthread_t thread;
    int cpu;
    sem_t woken;
    sem_t ran;
    _Atomic uint64_t asked; // these two number the requests
    _Atomic uint64_t answered;
    _Atomic bool quits;
};

static void *answer(void *context)
{
    struct sleeper *sleeper = context;
    while (!sleeper->quits) {
        if (sem_wait(&sleeper->woken) != 0)
            continue;
        // A CPU that goes offline sends its threads elsewhere.
        uint64_t asked = sleeper->asked;
        if (sched_getcpu() == sleeper->cpu)
            sleeper->answered = asked;
        sem_post(&sleeper->ran);
    }
    return NULL;
}

static void end_sleeper(struct sleeper *sleeper)
{
    // Its own CPU might never let it run.
    struct kp_cpuset ours;
    if (sched_getaffinity(0, sizeof(ours.words), (cpu_set_t *)ours.words) == 0)
        pthread_setaffinity_np(sleeper->thread, sizeof(ours.words), (cpu_set_t *)ours.words);
    sleeper->quits = true;
    sem_post(&sleeper->woken);
    pthread_join(sleeper->thread, NULL);
    free(sleeper);
}

// NULL if the host cannot run there.
static struct sleeper *start_sleeper(int cpu)
{
    struct sleeper *sleeper = KP_NEW(struct sleeper);
    sleeper->cpu = cpu;
    sem_init(&sleeper->woken, 0, 0);
    sem_init(&sleeper->ran, 0, 0);
    if (kp_thread_start(&sleeper->thread, answer, sleeper) != 0) {
        free(sleeper);
        return NULL;
    }
    struct kp_cpuset one = {0};
    kp_cpuset_add(&one, cpu);
    if (pthread_setaffinity_np(sleeper->thread, sizeof(one.words), (cpu_set_t *)one.words) == 0)
        return sleeper;
    end_sleeper(sleeper);
    return NULL;
}

static struct sleeper *sleeper_on(struct kp_preempter *preempter, int cpu)
{
    if (!kp_map_find(&preempter->threads, (uint64_t)cpu))
        kp_map_put(&preempter->threads, (uint64_t)cpu)->pointer = start_sleeper(cpu);
    return kp_map_get(&preempter->threads, (uint64_t)cpu);
}

static bool await_answer(struct sleeper *sleeper, const struct timespec *deadline)
{
    while (sleeper->answered != sleeper->asked) {
        if (sem_timedwait(&sleeper->ran, deadline) != 0 && errno != EINTR)
            return false;
    }
    return true;
}

void kp_preempt(struct kp_preempter *preempter, struct kp_cpuset *cpus)
{
    int here = sched_getcpu();
    struct kp_cpuset others = {0};
    KP_CPUSET_EACH (cpu, cpus) {
        if (cpu == here)
            continue;
        kp_cpuset_add(&others, cpu);
        struct sleeper *sleeper = sleeper_on(preempter, cpu);
        if (sleeper) {
            sleeper->asked++;
            sem_post(&sleeper->woken);
        }
    }

    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    uint64_t nanoseconds = (uint64_t)deadline.tv_nsec + PATIENCE_NS;
    deadline.tv_sec += (time_t)(nanoseconds / KP_NS_PER_S);
    deadline.tv_nsec = (long)(nanoseconds % KP_NS_PER_S);
    *cpus = (struct kp_cpuset){0};
    KP_CPUSET_EACH (cpu, &others) {
        struct sleeper *sleeper = sleeper_on(preempter, cpu);
        if (!sleeper || !await_answer(sleeper, &deadline))
            kp_cpuset_add(cpus, cpu);
    }
}

void kp_preempter_free(struct kp_preempter *preempter)
{
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&preempter->threads, entry));) {
        if (entry->pointer)
            end_sleeper(entry->pointer);
    }
    kp_map_free(&preempter->threads);
}
