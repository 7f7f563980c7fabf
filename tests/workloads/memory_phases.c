// Usage: memory_phases PHASE:MILLISECONDS...
// Runs each phase for so much CPU time, in a function of its own, on memory of its own.
//   alu    no loads or stores
//   load   loads from `loaded`        heap, stack, mapped   the same from those regions
//   store  stores to `stored`
//   share  two threads each update their own word of the one cache line `shared_line`
//   share_heap   the same with a line that `make_line` allocates
// flags: -pthread
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
    WORDS = 8192,
    BYTES = WORDS * sizeof(long),
    // Between looks at the clock.
    ROUNDS = 16,
};

typedef void step(volatile long *words);

_Alignas(4096) volatile long loaded[WORDS];
_Alignas(4096) volatile long stored[WORDS];
_Alignas(64) volatile long shared_line[8];

__attribute__((noinline)) static void hot_alu(volatile long *words)
{
    long value = 1;
    for (int i = 0; i < WORDS; i++)
        value = value * 31 + i;
    *words = value;
}

__attribute__((noinline)) static void hot_load(volatile long *words)
{
    for (volatile long *word = words; word < words + WORDS; word++)
        (void)*word;
}

__attribute__((noinline)) static void hot_store(volatile long *words)
{
    for (volatile long *word = words; word < words + WORDS; word++)
        *word = 0;
}

__attribute__((noinline)) static void hot_update(volatile long *word)
{
    for (int i = 0; i < WORDS; i++)
        ++*word;
}

struct phase {
    step *step;
    volatile long *words;
    long milliseconds;
};

static long cpu_microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noinline)) static void *run(void *argument)
{
    const struct phase *phase = argument;
    for (long end = cpu_microseconds() + phase->milliseconds * 1000; cpu_microseconds() < end;) {
        for (int round = 0; round < ROUNDS; round++)
            phase->step(phase->words);
    }
    return NULL;
}

__attribute__((noinline)) static long *make_line(void)
{
    long *volatile line = aligned_alloc(64, sizeof(shared_line));
    return memset(line, 0, sizeof(shared_line));
}

static void share(volatile long *line, long milliseconds)
{
    pthread_t other;
    pthread_create(&other, NULL, run, &(struct phase){hot_update, line + 3, milliseconds});
    run(&(struct phase){hot_update, line, milliseconds});
    pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
    volatile long on_stack[WORDS] = {0};
    long *on_heap = calloc(WORDS, sizeof(long));
    long *mapped = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const struct {
        const char *name;
        step *step;
        volatile long *words;
    } kinds[] = {
        {"alu", hot_alu, stored},    {"load", hot_load, loaded},    {"store", hot_store, stored},
        {"heap", hot_load, on_heap}, {"stack", hot_load, on_stack}, {"mapped", hot_load, mapped},
    };
    for (int i = 1; i < argc; i++) {
        char *length = argv[i];
        const char *name = strsep(&length, ":");
        long milliseconds = length ? strtol(length, NULL, 10) : 0;
        if (strcmp(name, "share") == 0)
            share(shared_line, milliseconds);
        if (strcmp(name, "share_heap") == 0) {
            long *line = make_line();
            share(line, milliseconds);
            free(line);
        }
        for (size_t k = 0; k < sizeof(kinds) / sizeof(*kinds); k++) {
            if (strcmp(name, kinds[k].name) == 0)
                run(&(struct phase){kinds[k].step, kinds[k].words, milliseconds});
        }
    }
    free(on_heap);
    return 0;
}
