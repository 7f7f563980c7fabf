#include "resolve/pump.h"

#include "base/clock.h"
#include "resolve/resolver.h"

// A record gets its time a moment before it reaches its ring.
#define ARRIVAL_NS (5 * KP_NS_PER_MS)

static uint64_t before(uint64_t time_ns, uint64_t by_ns)
{
    return time_ns - KP_MIN(by_ns, time_ns);
}

static void advance(struct kp_pump *pump, uint64_t watermark_ns)
{
    pump->watermark_ns = watermark_ns;
    kp_resolver_forget_before(pump->resolver, before(watermark_ns, ARRIVAL_NS));
}

void kp_pump_decode(struct kp_pump *pump, uint64_t lag_ns)
{
    struct kp_chunks chunks = {0};
    uint64_t watermark_ns = before(kp_collector_take(pump->feed, &chunks), lag_ns);
    kp_resolver_update(pump->resolver);
    pump->decode(pump, &chunks, watermark_ns);
    advance(pump, watermark_ns);
}

void kp_pump_run(struct kp_pump *pump)
{
    if (!pump->feed->keep_ns) {
        kp_pump_decode(pump, ARRIVAL_NS);
        return;
    }
    uint64_t oldest_ns = kp_collector_oldest(pump->feed);
    if (oldest_ns > pump->watermark_ns + pump->feed->keep_ns) {
        pump->discard(pump);
        advance(pump, oldest_ns);
    }
    kp_resolver_update(pump->resolver);
}

void kp_pump_catch_up(struct kp_pump *pump, uint64_t lag_ns)
{
    kp_collector_sync(pump->feed);
    kp_pump_decode(pump, lag_ns);
}
