// Calls functions in known ways, for spans. Usage: requests MODE [COUNT]
// flags: -O2 -fomit-frame-pointer -foptimize-sibling-calls
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif
// Keeps the call before it from becoming a jump.
#define RETURN_HERE __asm__ volatile("" ::: "memory")

enum {
    SLOW_US = 40000,
    SLOW_EVERY = 100
};

static volatile long sink;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t wanted;
static sem_t held;
static jmp_buf escape;

static long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

FUNCTION void rebuild_index(void)
{
    for (long end = cpu_us() + SLOW_US; cpu_us() < end;) {
        for (int i = 0; i < 100000; i++)
            sink++;
    }
}

FUNCTION void back_off(void)
{
    usleep(SLOW_US);
    RETURN_HERE;
}

FUNCTION void take_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    RETURN_HERE;
}

static void *hold_lock(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    while (sem_wait(&wanted) == 0) {
        pthread_mutex_lock(&lock);
        sem_post(&held);
        usleep(SLOW_US);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

FUNCTION void handle(void (*detour)(void))
{
    for (int i = 0; i < 1000; i++)
        sink++;
    if (detour)
        detour();
    RETURN_HERE;
}

// Requests 50, 150 and so on take the detour.
__attribute__((noinline)) static void serve(int count, void (*detour)(void))
{
    pthread_t holder;
    // So that no fast request is made slow by other programs.
    setpriority(PRIO_PROCESS, 0, -20);
    pthread_create(&holder, NULL, hold_lock, NULL);
    for (int i = 1; i <= count; i++) {
        int is_slow = i % SLOW_EVERY == SLOW_EVERY / 2;
        if (is_slow && detour == take_lock) {
            sem_post(&wanted);
            sem_wait(&held);
        }
        DTRACE_PROBE(requests, begin);
        handle(is_slow ? detour : NULL);
        DTRACE_PROBE(requests, end);
    }
}

FUNCTION void descend(int levels, void (*at_bottom)(void))
{
    if (levels > 1)
        descend(levels - 1, at_bottom);
    else if (at_bottom)
        at_bottom();
    RETURN_HERE;
}

FUNCTION void leap(void)
{
    longjmp(escape, 1);
}

FUNCTION void hang(void)
{
    puts("hanging");
    fflush(stdout);
    pause();
    RETURN_HERE;
}

// Three calls are left, three return, and three more are left.
static void leap_and_hang(void)
{
    if (!setjmp(escape))
        descend(3, leap);
    descend(3, NULL);
    if (!setjmp(escape))
        descend(3, leap);
    hang();
}

FUNCTION void touch_and_nap(int pages, int naps)
{
    size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, page * 64, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < pages; i++)
        memory[page * (size_t)i] = 1;
    for (int i = 0; i < naps; i++)
        usleep(2000);
    RETURN_HERE;
}

FUNCTION void jump_within(void)
{
    sink++;
    back_off();
}

FUNCTION void jump_to_library(void)
{
    usleep(SLOW_US);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    int count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (strcmp(mode, "compute") == 0) {
        serve(count, rebuild_index);
    } else if (strcmp(mode, "sleep") == 0) {
        serve(count, back_off);
    } else if (strcmp(mode, "lock") == 0) {
        serve(count, take_lock);
    } else if (strcmp(mode, "plain") == 0) {
        serve(count, NULL);
        printf("%d in %ld ns\n", count, cpu_us() * 1000);
    } else if (strcmp(mode, "recurse") == 0) {
        descend(count, rebuild_index);
    } else if (strcmp(mode, "leap") == 0) {
        leap_and_hang();
    } else if (strcmp(mode, "hang") == 0) {
        descend(count, hang);
    } else if (strcmp(mode, "events") == 0) {
        for (int i = 0; i <= count; i++)
            touch_and_nap(10 * i, i + 1);
    } else if (strcmp(mode, "jumps") == 0) {
        jump_within();
        jump_to_library();
    }
    return 0;
}
