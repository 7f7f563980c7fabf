// laps syscall|call LAPS: takes turns at two loops that a probe can tell apart, and prints the
// picoseconds of a call in the fastest lap of each. Whatever slows the machine slows both alike.
//   syscall   the system calls 1001 and 1000, which do not exist
//   call      price() with an order, and with NULL
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    LAP_CALLS = 250,
    NO_SYSCALL = 1000,
};

struct buyer {
    long id;
};

struct order {
    long amount;
    struct buyer *buyer;
};

// The kernel emulates the nop that it starts with, where another instruction would take a second
// trap.
__attribute__((noinline, patchable_function_entry(1))) void price(struct order *order)
{
    __asm__ volatile("" : : "r"(order) : "memory");
}

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct order order = {3, &(struct buyer){7}};
    int is_call = strcmp(argv[1], "call") == 0;
    long best_ns[2] = {LONG_MAX, LONG_MAX};
    for (long lap = 2 * strtol(argv[2], NULL, 10); lap > 0; lap--) {
        long side = lap % 2;
        long began_ns = now_ns();
        for (int i = 0; i < LAP_CALLS; i++) {
            if (is_call)
                price(side ? &order : NULL);
            else
                syscall(NO_SYSCALL + side);
        }
        long took_ns = now_ns() - began_ns;
        best_ns[side] = took_ns < best_ns[side] ? took_ns : best_ns[side];
    }
    printf("%ld %ld\n", best_ns[1] * 1000 / LAP_CALLS, best_ns[0] * 1000 / LAP_CALLS);
    return 0;
}
