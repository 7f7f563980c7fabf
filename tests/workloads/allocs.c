// Allocates in known ways: allocs MODE [COUNT]. Each site is a function of its own.
// flags: -D_GNU_SOURCE
// flags: -O2 -fomit-frame-pointer -fno-builtin -fno-optimize-sibling-calls -pthread
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline, used))

enum {
    WINDOW = 256,
    LEAK_EVERY = 100,
    LEAK_BYTES = 200,
    UNIT = 64 << 10, // a multiple of any page
};

static void *volatile kept;
static long count = 1000;

SITE static void *churn(size_t size)
{
    return malloc(size);
}

SITE static void leak(void)
{
    kept = malloc(LEAK_BYTES);
}

// `count` blocks that are freed, and one that leaks for every hundred.
SITE static void *work(void *unused)
{
    void *window[WINDOW] = {0};
    for (long i = 0; i < count; i++) {
        free(window[i % WINDOW]);
        window[i % WINDOW] = churn(16 + (size_t)i * 37 % 240);
        if (i % LEAK_EVERY == 0)
            leak();
    }
    for (int i = 0; i < WINDOW; i++)
        free(window[i]);
    return unused;
}

SITE static void family(void)
{
    void *aligned = NULL;
    free(calloc(7, 143));
    free(realloc(malloc(1002), 1003));
    free(reallocarray(NULL, 4, 251));
    free(memalign(64, 1005));
    free(aligned_alloc(16, 1008));
    kept = posix_memalign(&aligned, 64, 1009) == 0 ? aligned : NULL;
}

// Of four units, the second is unmapped. Two more grow to three.
SITE static void mappings(void)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *four = mmap(NULL, 4 * UNIT, PROT_READ | PROT_WRITE, flags, -1, 0);
    char *two = mmap(NULL, 2 * UNIT, PROT_READ | PROT_WRITE, flags, -1, 0);
    kept = mmap(NULL, 9 * UNIT, PROT_NONE, flags, -1, 0);
    kept = mremap(two, 2 * UNIT, 3 * UNIT, MREMAP_MAYMOVE);
    munmap(four + UNIT, UNIT);
}

SITE static void *spike(void)
{
    return memset(malloc(8 << 20), 1, 8 << 20);
}

SITE static void on_alarm(int signal)
{
    (void)signal;
    munmap(mmap(NULL, UNIT, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), UNIT);
}

// Four threads work while signals arrive and three children fork. Each of those leaks, and then
// execs.
static void crowd(const char *program)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            leak();
            execl(program, program, "leak", "100", NULL);
            _exit(1);
        }
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "leak";
    count = argc > 2 ? strtol(argv[2], NULL, 10) : count;
    if (strcmp(mode, "family") == 0) {
        family();
        mappings();
    } else if (strcmp(mode, "crowd") == 0) {
        crowd(argv[0]);
    } else if (strcmp(mode, "spike") == 0) {
        free(spike());
        work(NULL);
    } else if (strcmp(mode, "endless") == 0) {
        for (;; usleep(2000))
            work(NULL);
    } else {
        work(NULL);
    }
    return 0;
}
