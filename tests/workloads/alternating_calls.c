// alternating_calls COUNT [BYTES]: makes so many calls of lseek, in turn through `even` and `odd`,
// with the number of the call as its offset. Both have frames of one size, so that the registers of
// their calls are alike. After each fiftieth it sleeps under 200 frames that take 200 KiB of stack.
// The frame of `main` has BYTES more.
//
// flags: -O2 -fomit-frame-pointer
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static FRAME void call(long number)
{
    lseek(-1, number, SEEK_SET);
    KEEP(getppid());
}

static FRAME void even(long number)
{
    call(number);
    KEEP(0);
}

static FRAME void odd(long number)
{
    call(number);
    KEEP(1);
}

static FRAME void descend(int frames) // NOLINT(misc-no-recursion): that is the shape
{
    char room[1024];
    KEEP(room);
    if (frames > 1)
        descend(frames - 1);
    else
        usleep(5000);
    KEEP(room);
}

int main(int argc, char **argv)
{
    char room[argc > 2 ? strtol(argv[2], NULL, 10) + 1 : 1];
    KEEP(memset(room, 0, sizeof(room)));
    for (long i = 0; argc > 1 && i < strtol(argv[1], NULL, 10); i++) {
        (i % 2 ? odd : even)(i);
        if (i % 50 == 49)
            descend(200);
    }
    return 0;
}
