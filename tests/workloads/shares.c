// shares MILLISECONDS [THREADS]: each thread spends that much CPU time, 60, 30 and 10% of it in
// three functions. It prints "ready" first.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    // A tenth of a round takes long enough to hide the reading of the clock, and a round is no
    // multiple of a usual sampling period.
    TENTH_NS = 1130000,
    STEPS_PER_LOOK = 80000,
};

static int64_t total_ns;

static int64_t cpu_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((always_inline)) static inline void spin_until(int64_t end_ns)
{
    while (cpu_ns() < end_ns) {
        // Each step waits for the last, so no compiler can make the look at the clock weigh more.
        uint64_t value = 1;
        for (int i = 0; i < STEPS_PER_LOOK; i++) {
            value *= value;
            __asm__ volatile("" : "+r"(value));
        }
    }
}

__attribute__((noinline)) static void sixty(int64_t round_ns)
{
    spin_until(round_ns + (int64_t)6 * TENTH_NS);
}

__attribute__((noinline)) static void thirty(int64_t round_ns)
{
    spin_until(round_ns + (int64_t)9 * TENTH_NS);
}

__attribute__((noinline)) static void ten(int64_t round_ns)
{
    spin_until(round_ns + (int64_t)10 * TENTH_NS);
}

__attribute__((noinline)) static void *work(void *unused)
{
    int64_t start_ns = cpu_ns();
    for (int64_t done_ns = 0; done_ns < total_ns; done_ns += (int64_t)10 * TENTH_NS) {
        sixty(start_ns + done_ns);
        thirty(start_ns + done_ns);
        ten(start_ns + done_ns);
    }
    return unused;
}

int main(int argc, char **argv)
{
    total_ns = argc > 1 ? strtol(argv[1], NULL, 10) * 1000000 : 0;
    long others = argc > 2 ? strtol(argv[2], NULL, 10) - 1 : 0;
    pthread_t threads[64];
    if (others > 64)
        return 2;
    for (long i = 0; i < others; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    puts("ready");
    fflush(stdout);
    work(NULL);
    for (long i = 0; i < others; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
