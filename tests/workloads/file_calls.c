// file_calls known DIRECTORY: makes the file calls that tests/spec/trace/files_spec.lua expects.
// file_calls read FILE COUNT [THREADS]: each thread reads a byte COUNT times, ten calls deep.
// file_calls hang FIFO: says "ready"; one thread then hangs in a read, and another in an open.
// flags: -O2 -fomit-frame-pointer -U_FORTIFY_SOURCE -Wno-unused-result
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define CALLER __attribute__((noinline)) static
#define LAP_CALLS 2000

static char bytes[4096];
static const char *path;
static long count;
static _Thread_local long fastest_lap_ns = LONG_MAX;

CALLER void use_file(void)
{
    int fd = open("./inner/../data", O_RDWR | O_CREAT, 0600);
    write(fd, bytes, 100);
    pwrite(fd, bytes, 50, 100);
    writev(fd, (struct iovec[]){{bytes, 3}, {bytes, 4}}, 2);
    fsync(fd);
    fdatasync(fd);
    int copy = dup2(fd, 40);
    close(fd);
    pread(copy, bytes, sizeof(bytes), 0);
    rename("data", "inner/moved");
    read(copy, bytes, 10);
    unlink("inner/moved");
    close(copy);
}

CALLER void fail(void)
{
    open("missing", O_RDONLY);
    int directory = open("inner", O_RDONLY | O_DIRECTORY);
    (void)openat(directory, ".//a/b", O_RDONLY);
    open("/proc/none", O_RDONLY);
    write(directory, bytes, 1);
    read(99, bytes, 1);
}

CALLER void use_others(void)
{
    int ends[2];
    pipe(ends);
    write(ends[1], bytes, 5);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    write(ends[0], bytes, 6);
    write(eventfd(0, 0), &(eventfd_t){1}, sizeof(eventfd_t));
    write(memfd_create("notes", 0), bytes, 7);
    read(open("/dev/zero", O_RDONLY), bytes, 9);
}

static long now_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

// Whatever else the machine does can only slow a lap, so the fastest says most of a call's cost.
static void end_lap(void)
{
    static _Thread_local long began_ns;
    long ended_ns = now_ns(CLOCK_MONOTONIC);
    if (ended_ns - began_ns < fastest_lap_ns)
        fastest_lap_ns = ended_ns - began_ns;
    began_ns = ended_ns;
}

// The pages of this frame are never touched, which ends a dump that perf would take.
CALLER void read_under_buffer(void)
{
    char buffer[40000];
    read(STDIN_FILENO, buffer, 0);
}

CALLER void read_often(int fd, int depth) // NOLINT(misc-no-recursion): it makes a deep stack
{
    if (depth > 1)
        read_often(fd, depth - 1);
    for (long i = 0; depth == 1 && i < count; i++) {
        pread(fd, bytes, 1, 0);
        if (i % LAP_CALLS == 0)
            end_lap();
    }
}

CALLER void *reader(void *unused)
{
    read_often(open(path, O_RDONLY), 10);
    return unused;
}

static int read_in_threads(long thread_count)
{
    pthread_t threads[64];
    long began_ns = now_ns(CLOCK_MONOTONIC);
    for (long i = 1; i < thread_count; i++)
        pthread_create(&threads[i], NULL, reader, NULL);
    reader(NULL);
    for (long i = 1; i < thread_count; i++)
        pthread_join(threads[i], NULL);
    printf("took %ld, at best %ld a call\n", now_ns(CLOCK_MONOTONIC) - began_ns,
           fastest_lap_ns / LAP_CALLS);
    return 0;
}

CALLER void *hang_in_open(void *unused)
{
    open(path, O_RDONLY);
    return unused;
}

CALLER void hang_in_read(void)
{
    int ends[2];
    pipe(ends);
    mkfifo(path, 0600);
    pthread_create(&(pthread_t){0}, NULL, hang_in_open, NULL);
    write(STDOUT_FILENO, "ready\n", 6);
    read(ends[0], bytes, 1);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    path = argv[2];
    count = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    if (strcmp(argv[1], "read") == 0)
        return read_in_threads(argc > 4 ? strtol(argv[4], NULL, 10) % 64 : 1);
    if (strcmp(argv[1], "hang") == 0)
        hang_in_read();
    if (chdir(path) != 0 || mkdir("inner", 0700) != 0)
        return 1;
    use_file();
    fail();
    use_others();
    read_under_buffer();
    return 0;
}
