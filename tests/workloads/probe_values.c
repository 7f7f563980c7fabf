// Hands known values to functions, USDT probes and system calls, once each.
// flags: -O2
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, used))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

int global = -77;
short table[4] = {10, -20, 30, -40};

KEPT long many(long a, int b, const char *c, long d, long e, long f, long g, long h, long i, int j)
{
    USE(c);
    return a + b + d + e + f + g + h + i + j;
}

KEPT void text(const char *string, long length)
{
    USE(string);
    USE(length);
}

KEPT void marks(long index, signed char small, const char *name)
{
    volatile int on_stack = 123456;
    DTRACE_PROBE6(values, mark, -5, small, name, on_stack, table[index], global);
}

int main(void)
{
    static char long_text[400];
    // Through these, the compiler cannot fold the arguments into the functions.
    long (*volatile call_many)(long, int, const char *, long, long, long, long, long, long, int) =
        many;
    void (*volatile call_text)(const char *, long) = text;
    void (*volatile call_marks)(long, signed char, const char *) = marks;
    char name[] = "hello, probe";

    USE(call_many(1, -2, name, 4, 5, 6, 7, 8, 9, -100));
    call_marks(3, -9, name);
    call_text(name, 5);
    call_text(NULL, 1);
    call_text(memset(long_text, 'a', 256), 1000);
    call_text(memset(long_text, 'b', 257), 1000);
    call_text(name, -1);

    char path[] = "/no/such/file";
    struct timespec pause = {.tv_nsec = 1234};
    syscall(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR);
    syscall(SYS_nanosleep, &pause, NULL);
    return 0;
}
