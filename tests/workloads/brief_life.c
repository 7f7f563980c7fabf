// brief_life [THREADS MICROSECONDS]: touches and allocates memory, opens a file and sleeps, in
// `handle`. With arguments it has that many threads, prints "ready", and waits for SIGUSR1. Then
// its threads exit one by one over that time, and it dies of SIGKILL.
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static sem_t leave;
static void *volatile block;
static volatile char pages[16][4096];

__attribute__((noinline)) void handle(int number);

void handle(int number)
{
    pages[number][0] = 1;
    close(open("/dev/null", O_RDONLY));
    block = realloc(block, 64 + (size_t)number);
    usleep(100);
}

static void *linger(void *unused)
{
    sem_wait(&leave);
    return unused;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 16; i++)
        handle(i);
    if (argc < 3)
        return 0;

    int threads = (int)strtol(argv[1], NULL, 10);
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);
    sem_init(&leave, 0, 0);
    for (int i = 0; i < threads; i++)
        pthread_create(&(pthread_t){0}, NULL, linger, NULL);
    puts("ready");
    fflush(stdout);
    sigwait(&go, &(int){0});
    for (int i = 0; i < threads; i++) {
        usleep((useconds_t)(strtol(argv[2], NULL, 10) / threads));
        sem_post(&leave);
    }
    return raise(SIGKILL);
}
