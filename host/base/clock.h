#pragma once

#include <stdint.h>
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

// The clock of every live source.
static inline uint64_t kp_now_ns(void)
{
    return kp_clock_ns(CLOCK_MONOTONIC);
}
