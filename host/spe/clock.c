#include "spe/clock.h"

#include "base/clock.h"
#include "base/macros.h"

enum {
    FRACTION_BITS = 48,
    // An interrupt between the readings would part them, so the closest of a few is taken.
    TRIES = 3,
};

static uint64_t read_ticks(void)
{
    uint64_t ticks = 0;
#ifdef __aarch64__
    __asm__ volatile("isb; mrs %0, cntvct_el0; isb" : "=r"(ticks) : : "memory");
#endif
    return ticks;
}

struct kp_spe_moment kp_spe_moment_now(void)
{
    struct kp_spe_moment best = {0};
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t before = read_ticks();
        uint64_t ns = kp_now_ns();
        uint64_t taken = read_ticks() - before;
        if (taken < least) {
            least = taken;
            best = (struct kp_spe_moment){before + taken / 2, ns};
        }
    }
    return best;
}

struct kp_spe_clock kp_spe_clock_between(struct kp_spe_moment from, struct kp_spe_moment to)
{
    unsigned __int128 ns = (unsigned __int128)(to.ns - from.ns) << FRACTION_BITS;
    struct kp_spe_clock clock = {
        .shift = FRACTION_BITS,
        .multiplier = (uint64_t)(ns / KP_MAX(to.ticks - from.ticks, 1)),
        .mask = UINT64_MAX,
    };
    clock.zero_ns = to.ns - kp_spe_clock_ns(&clock, to.ticks);
    return clock;
}
