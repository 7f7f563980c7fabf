// crowd THREADS [wait]: has that many threads at once, each of which touches a fresh page and calls
// getppid. With `wait`, they first say "ready" and wait for SIGUSR1.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_BYTES = 256 << 10
};

static pthread_barrier_t everyone;

static __attribute__((noinline)) void touch(volatile char *page)
{
    *page = 1;
}

static void *member(void *page)
{
    pthread_barrier_wait(&everyone);
    touch(page);
    syscall(SYS_getppid);
    return NULL;
}

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 1;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages =
        mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * page, MADV_NOHUGEPAGE);
    sigset_t go;
    sigemptyset(&go);
    sigaddset(&go, SIGUSR1);
    sigprocmask(SIG_BLOCK, &go, NULL);

    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_attr_setdetachstate(&small, PTHREAD_CREATE_DETACHED);
    pthread_barrier_init(&everyone, NULL, (unsigned)count + 1);
    for (size_t i = 0; i < count; i++) {
        if (pthread_create(&(pthread_t){0}, &small, member, pages + i * page) != 0)
            return 1;
    }
    if (argc > 2) {
        dprintf(STDOUT_FILENO, "ready\n");
        sigwait(&go, &(int){0});
    }
    pthread_barrier_wait(&everyone);
    pthread_exit(NULL);
}
