// Waits in known ways. Usage: waits MODE [COUNT]
// flags: -O2 -fomit-frame-pointer
#include <arpa/inet.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline))

static int count;
static int channel[2];
static _Atomic pid_t reader;

FUNCTION void nap(long milliseconds)
{
    nanosleep(&(struct timespec){0, milliseconds * 1000000}, NULL);
}

FUNCTION void short_naps(void)
{
    for (int i = 0; i < count; i++)
        nap(2);
}

FUNCTION void long_nap(void)
{
    nap(300);
}

FUNCTION void burn(long milliseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    long long end = now.tv_sec * 1000000000LL + now.tv_nsec + milliseconds * 1000000;
    while (now.tv_sec * 1000000000LL + now.tv_nsec < end) {
        for (volatile int i = 0; i < 20000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    }
}

FUNCTION void *take_bytes(void *unused)
{
    char byte;
    reader = gettid();
    for (int i = 0; i < count; i++) {
        if (read(channel[0], &byte, 1) != 1 || write(channel[0], &byte, 1) != 1)
            exit(1);
    }
    return unused;
}

static void wait_until_asleep(pid_t tid)
{
    char path[64];
    char state = 0;
    snprintf(path, sizeof(path), "/proc/self/task/%d/wchan", tid);
    while (state == 0 || state == '0') {
        nap(1);
        FILE *file = fopen(path, "r");
        state = (char)fgetc(file);
        fclose(file);
    }
}

// Wakes a thread `count` times, each time that it has blocked.
static void feed_reader(void)
{
    pthread_t thread;
    char byte = 0;
    pthread_create(&thread, NULL, take_bytes, NULL);
    while (!reader)
        nap(1);
    for (int i = 0; i < count; i++) {
        wait_until_asleep(reader);
        if (write(channel[1], &byte, 1) != 1 || read(channel[1], &byte, 1) != 1)
            exit(1);
    }
    pthread_join(thread, NULL);
}

static void connect_over_loopback(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    channel[1] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, 1) ||
        getsockname(listener, (void *)&address, &size) ||
        connect(channel[1], (void *)&address, size))
        exit(1);
    channel[0] = accept(listener, NULL, NULL);
}

// Prints its tid, and what the kernel has counted: its switches and its time in the run queue.
static void *compete(void *unused)
{
    struct rusage usage;
    char line[128] = "";
    burn(count);
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (!file || !fgets(line, sizeof(line), file))
        exit(1);
    fclose(file);
    getrusage(RUSAGE_THREAD, &usage);
    printf("%d %ld %s", gettid(), usage.ru_nvcsw + usage.ru_nivcsw, line);
    return unused;
}

static void keep_to_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
}

static void share_one_cpu(void)
{
    pthread_t threads[2];
    keep_to_one_cpu();
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, compete, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

// Passes a byte to a thread and back, and prints how often the two have switched, in how much CPU
// time.
static void volley(void)
{
    pthread_t thread;
    struct rusage usage;
    char byte = 0;
    keep_to_one_cpu();
    socketpair(AF_UNIX, SOCK_DGRAM, 0, channel);
    pthread_create(&thread, NULL, take_bytes, NULL);
    for (int i = 0; i < count; i++) {
        if (write(channel[1], &byte, 1) != 1 || read(channel[1], &byte, 1) != 1)
            exit(1);
    }
    pthread_join(thread, NULL);
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld in %ld ns\n", usage.ru_nvcsw + usage.ru_nivcsw, (long)clock() * 1000);
}

FUNCTION void await_input(void)
{
    char byte;
    if (read(STDIN_FILENO, &byte, 1) < 0)
        exit(1);
}

FUNCTION void hang(void)
{
    pause();
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (strcmp(mode, "naps") == 0) {
        short_naps();
        long_nap();
    } else if (strcmp(mode, "socket") == 0) {
        socketpair(AF_UNIX, SOCK_DGRAM, 0, channel);
        feed_reader();
    } else if (strcmp(mode, "tcp") == 0) {
        connect_over_loopback();
        feed_reader();
    } else if (strcmp(mode, "volley") == 0) {
        volley();
    } else if (strcmp(mode, "compete") == 0) {
        share_one_cpu();
    } else if (strcmp(mode, "mixed") == 0) {
        burn(count);
        long_nap();
    } else {
        await_input();
        hang();
    }
    return 0;
}
