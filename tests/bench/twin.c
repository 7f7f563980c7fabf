// twin first|second FIFO FIFO SLICES: two of these take turns on one CPU. Each waits for its turn
// at the first FIFO, spins on the clock for a slice of time, and passes the turn to the second.
// For each slice it prints the nanoseconds that it ran, and those that went in gaps.
//
// Neighbouring slices meet the same ticks and the same hypervisor, so what a profiled twin loses
// beyond the other is the profiler's doing. Unlike the time of a fixed job, the gaps do not follow
// the CPU's wandering speed. They leave out refilling the caches after an interrupt.
#include "base/clock.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    // Most slices of this length see the profiler woken.
    SLICE_NS = 32000000,
    // A reading of the clock takes less, and an interrupt more.
    GAP_NS = 300,
    // Longer than any interrupt: another program or virtual machine had the CPU. Left out.
    ABSENCE_NS = 150000,
    // 4 KiB of stack, which is about what an interpreter or a compiler uses.
    FRAMES = 32,
    FRAME_BYTES = 112,
};

struct slice {
    uint64_t ran_ns;
    uint64_t lost_ns;
};

static __attribute__((noinline)) struct slice spin(void)
{
    struct slice slice = {0};
    for (uint64_t last_ns = kp_now_ns(); slice.ran_ns < SLICE_NS;) {
        uint64_t step_ns = kp_now_ns() - last_ns;
        last_ns += step_ns;
        if (step_ns < GAP_NS)
            slice.ran_ns += step_ns;
        else if (step_ns < ABSENCE_NS)
            slice.lost_ns += step_ns;
    }
    return slice;
}

static __attribute__((noinline)) struct slice spin_under(int frames)
{
    volatile struct slice frame[FRAME_BYTES / sizeof(struct slice)];
    frame[0] = frames > 1 ? spin_under(frames - 1) : spin();
    return frame[0];
}

static int stay_on_last_cpu(void)
{
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
        return -1;
    for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
        CPU_CLR(cpu, &cpus);
    return sched_setaffinity(0, sizeof(cpus), &cpus);
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("usage: twin first|second FIFO FIFO SLICES\n", stderr);
        return 2;
    }
    int in = open(argv[2], O_RDWR), out = open(argv[3], O_RDWR);
    if (in < 0 || out < 0 || stay_on_last_cpu() != 0 ||
        (strcmp(argv[1], "first") == 0 && write(in, "", 1) != 1)) {
        perror("twin");
        return 1;
    }
    char turn;
    for (long left = strtol(argv[4], NULL, 10); left > 0 && read(in, &turn, 1) == 1; left--) {
        struct slice slice = spin_under(FRAMES);
        printf("%" PRIu64 " %" PRIu64 "\n", slice.ran_ns, slice.lost_ns);
        if (write(out, &turn, 1) != 1)
            return 1;
    }
    return 0;
}
