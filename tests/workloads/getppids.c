// getppids COUNT [THREADS]: each thread calls getppid COUNT times, and nothing else does.
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long count;

static void *call(void *unused)
{
    for (long i = 0; i < count; i++)
        syscall(SYS_getppid);
    return unused;
}

int main(int argc, char **argv)
{
    count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    long thread_count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    pthread_t threads[64];
    if (thread_count > 64)
        return 2;
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, call, NULL);
    for (long i = 0; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
