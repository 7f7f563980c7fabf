// bare_timer HZ PROGRAM ARG...: runs a program under a sampling event that has no ring, so that it
// takes the interrupts and nothing is recorded. No profiler that uses the timer can cost less.
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: bare_timer HZ PROGRAM ARG...\n", stderr);
        return 2;
    }
    struct perf_event_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(attr),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .freq = 1,
        .sample_freq = strtoull(argv[1], NULL, 10),
        .exclude_kernel = 1,
    };
    if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0)
        execvp(argv[2], argv + 2);
    perror("bare_timer");
    return 127;
}
