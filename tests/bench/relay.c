// A wake-heavy target: threads in a ring wake each other in turn.
//
// Usage: relay THREADS LAPS START_FIFO RESULT_FIFO. For each line at the first, it runs the laps
// and writes the nanoseconds that they took to the second.
#include "base/clock.h"
#include "base/memory.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static void *run(void *place)
{
    sem_t *turn = place;
    while (sem_wait(turn) == 0)
        sem_post(turn + 1);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    size_t threads = strtoul(argv[1], NULL, 10);
    long laps = strtol(argv[2], NULL, 10);
    sem_t *turns = kp_alloc(threads, sizeof(sem_t));
    for (size_t i = 0; i < threads; i++)
        sem_init(&turns[i], 0, 0);
    for (size_t i = 0; i + 1 < threads; i++)
        pthread_create(&(pthread_t){0}, NULL, run, &turns[i]);
    puts("ready");
    fflush(stdout);

    FILE *start = fopen(argv[3], "r+");
    for (char line[8]; start && fgets(line, sizeof(line), start);) {
        uint64_t began_ns = kp_now_ns();
        for (long lap = 0; lap < laps; lap++) {
            sem_post(&turns[0]);
            sem_wait(&turns[threads - 1]);
        }
        uint64_t took_ns = kp_now_ns() - began_ns;
        FILE *result = fopen(argv[4], "w");
        if (!result)
            break;
        fprintf(result, "took %llu\n", (unsigned long long)took_ns);
        fclose(result);
    }
    exit(1);
}
