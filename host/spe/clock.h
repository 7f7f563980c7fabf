// SPE's timestamps are ticks of the generic timer. This makes nanoseconds of them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The terms of perf's TIME_CONV. All arithmetic wraps.
struct kp_spe_clock {
    uint64_t shift; // below 64
    uint64_t multiplier;
    uint64_t zero_ns;
    uint64_t epoch; // ticks count from here, within `mask`
    uint64_t mask;
};

// It leaves ticks as they are.
#define KP_SPE_SAME_CLOCK ((struct kp_spe_clock){.multiplier = 1, .mask = UINT64_MAX})

static inline uint64_t kp_spe_clock_ns(const struct kp_spe_clock *clock, uint64_t ticks)
{
    ticks = clock->epoch + ((ticks - clock->epoch) & clock->mask);
    return clock->zero_ns +
           (uint64_t)((unsigned __int128)ticks * clock->multiplier >> (clock->shift & 63));
}

// The generic timer and CLOCK_MONOTONIC, read together.
struct kp_spe_moment {
    uint64_t ticks; // 0 on other CPUs than arm64
    uint64_t ns;
};

struct kp_spe_moment kp_spe_moment_now(void);

// The clock that passes through both. The kernel's own terms would give its scheduler's clock,
// which drifts from CLOCK_MONOTONIC as NTP steers that.
struct kp_spe_clock kp_spe_clock_between(struct kp_spe_moment from, struct kp_spe_moment to);
