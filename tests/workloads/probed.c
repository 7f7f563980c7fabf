// Functions and USDT probes with known arguments and results.
//   probed calls N          N calls of each function, with i from 0
//   probed keys N ROUNDS    two threads, each on a CPU of its own if there are two, make the system
//                           call getpriority(-1, key) ROUNDS times for each key below N
//   probed family N         N calls of `square` here, in a thread and in a child
//   probed brood N          N calls of `square` in each of 8 grandchildren, which take turns on a
//   CPU probed look N           prints the first byte of `square`, which a uprobe changes probed
//   wait N           says "ready", and makes N calls of `square` at SIGUSR1 probed requests N N
//   requests of each of two types; a "big" one touches 10 pages
// flags: -O2 -fomit-frame-pointer -pthread
#define _SDT_HAS_SEMAPHORES 1 // NOLINT(*reserved-identifier,cert-dcl*)
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __clang__
#define KEPT __attribute__((noinline, used))
#else
#define KEPT __attribute__((noipa))
#endif

__attribute__((section(".probes"), used)) volatile unsigned short shop_sale_semaphore;
static volatile long sink;
static long count, rounds;

long square(long n);
long classify(long n);
long forward(long n);
long greet(const char *name);
void handle_request(const char *type);

KEPT long square(long n)
{
    sink++;
    return n * n;
}

// A table of jumps, and several returns.
KEPT long classify(long n)
{
    switch (n % 6) {
    case 0:
        sink += 3;
        return 10;
    case 1:
        sink *= 5;
        return 11;
    case 2:
        sink ^= 7;
        return 12;
    case 3:
        sink -= 11;
        return 13;
    case 4:
        sink /= 13;
        return 14;
    default:
        return 15;
    }
}

// A tail call.
KEPT long forward(long n)
{
    return classify(n + 1);
}

KEPT long greet(const char *name)
{
    return sink += (long)strlen(name);
}

KEPT static void allocate_small(void)
{
    void *volatile block = malloc(24);
    free(block);
    sink++;
}

KEPT static void allocate_large(void)
{
    void *volatile block = malloc(5000);
    free(block);
    sink++;
}

KEPT void handle_request(const char *type)
{
    size_t pages = strcmp(type, "big") == 0 ? 10 : 1, size = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t page = 0; page < pages; page++)
        memory[page * size] = 1;
    munmap((void *)memory, pages * size);
    sink++;
}

static void make_calls(void)
{
    char names[][8] = {"ada", "brian"};
    for (long i = 0; i < count; i++) {
        sink = square(i) + forward(i) + greet(names[i % 2]);
        allocate_small();
        allocate_large();
        if (shop_sale_semaphore)
            STAP_PROBE3(shop, sale, names[i % 2], (int)-i, 7);
    }
}

static void *make_keys(void *cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(*(int *)cpu, &only);
    sched_setaffinity(0, sizeof(only), &only);
    for (long i = 0; i < count * rounds; i++)
        syscall(SYS_getpriority, -1, i % count);
    return NULL;
}

static void *make_squares(void *unused)
{
    for (long i = 0; i < count; i++)
        sink = square(i);
    return unused;
}

static void make_family(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, make_squares, NULL);
    pthread_join(thread, NULL);
    pid_t child = fork();
    make_squares(NULL);
    if (child > 0)
        waitpid(child, NULL, 0);
}

// They end one after another, with many context switches between them.
static void make_brood(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof(cpus), &cpus);
    bool is_child = fork() == 0;
    for (int nth = 0; is_child && nth < 8; nth++) {
        if (fork() > 0)
            continue;
        for (long i = 0; i < count; i++) {
            sink = square(i);
            for (int turn = 0; turn <= nth; turn++)
                sched_yield();
        }
        _exit(0);
    }
    while (wait(NULL) > 0) {
    }
}

static void await_signal(void)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR1);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    puts("ready");
    fflush(stdout);
    sigwaitinfo(&wanted, NULL);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    count = atol(argv[2]);
    rounds = argc > 3 ? atol(argv[3]) : 1;
    if (strcmp(argv[1], "calls") == 0) {
        make_calls();
    } else if (strcmp(argv[1], "keys") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, make_keys, &(int){1});
        make_keys(&(int){0});
        pthread_join(thread, NULL);
    } else if (strcmp(argv[1], "family") == 0) {
        make_family();
    } else if (strcmp(argv[1], "brood") == 0) {
        make_brood();
    } else if (strcmp(argv[1], "look") == 0) {
        printf("%d\n", *(const volatile unsigned char *)square);
    } else if (strcmp(argv[1], "wait") == 0) {
        await_signal();
        make_squares(NULL);
    } else {
        char types[][8] = {"big", "small"};
        for (long i = 0; i < 2 * count; i++)
            handle_request(types[i % 2]);
    }
    return 0;
}
