// Time. The kernel stamps perf and BPF records by its own CLOCK_MONOTONIC, while a process in a
// time namespace reads that clock with an offset (time_namespaces(7)). The host keeps to the
// kernel's.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define KP_NS_PER_MS UINT64_C(1000000)
#define KP_NS_PER_S UINT64_C(1000000000)

static inline uint64_t kp_timespec_ns(struct timespec time)
{
    return (uint64_t)time.tv_sec * KP_NS_PER_S + (uint64_t)time.tv_nsec;
}

static inline struct timespec kp_ns_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / KP_NS_PER_S), (long)(ns % KP_NS_PER_S)};
}

static inline uint64_t kp_clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return kp_timespec_ns(now);
}

// How far the host's own CLOCK_MONOTONIC is ahead of the kernel's. Set before main.
extern int64_t kp_clock_own_offset_ns;

// The same for another process. False if that cannot be told.
bool kp_clock_offset_of(pid_t pid, int64_t *offset_ns);

// The clock of every live source.
static inline uint64_t kp_now_ns(void)
{
    return kp_clock_ns(CLOCK_MONOTONIC) - (uint64_t)kp_clock_own_offset_ns;
}

// The kernel's own CLOCK_BOOTTIME.
uint64_t kp_boot_ns(void);

// Has a timerfd of CLOCK_MONOTONIC expire at a time of kp_now_ns, and then at each interval unless
// that is 0. A time of 0 stops it.
void kp_timer_set(int timer, uint64_t time_ns, uint64_t interval_ns);
