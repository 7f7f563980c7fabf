// Programs that are hard to sample or to unwind.
//
//     walked deep MILLISECONDS       computes under 1,000 frames that take 1 MiB of stack
//     walked threads COUNT           starts threads in turn, each computing for 0.1 to 0.5 ms
//     walked processes COUNT         the same with processes
//
// The last two print the nanoseconds of CPU time that all of it took.
//
// flags: -O2 -fomit-frame-pointer
// flags(aarch64): -mbranch-protection=standard
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static long used_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1000000000 + used.tv_nsec;
}

static FRAME void compute(long ns)
{
    for (long end = used_ns() + ns; used_ns() < end;) {
        for (long i = 0; i < 20000; i++)
            KEEP(i);
    }
}

static FRAME void descend(int frames, long ns) // NOLINT(misc-no-recursion): that is the shape
{
    char room[1040];
    KEEP(room);
    if (frames > 1)
        descend(frames - 1, ns);
    else
        compute(ns);
    KEEP(room);
}

// It varies, or two lives could take just a sampler's period and keep in step with it.
static long life_ns;

static FRAME void *live_briefly(void *unused)
{
    compute(life_ns);
    KEEP(unused);
    return NULL;
}

static long total_ns(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long count = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "deep") == 0) {
        descend(1000, count * 1000000);
        return 0;
    }
    while (count-- > 0) {
        life_ns = 100000 + random() % 400000;
        pthread_t thread;
        if (strcmp(argv[1], "threads") == 0) {
            if (pthread_create(&thread, NULL, live_briefly, NULL) == 0)
                pthread_join(thread, NULL);
        } else if (fork() == 0) {
            live_briefly(NULL);
            _exit(0);
        } else {
            wait(NULL);
        }
    }
    printf("%ld\n", total_ns(RUSAGE_SELF) + total_ns(RUSAGE_CHILDREN));
    return 0;
}
