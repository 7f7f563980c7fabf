#include "resolve/pump.h"

#include "base/clock.h"
#include "resolve/resolver.h"

// A record gets its time a moment before it reaches its ring.
#define ARRIVAL_NS (5 * KP_NS_PER_MS)

// So much of a backlog is decompressed at a time.
#define SLICE_BYTES (1 << 20)

static uint64_t before(uint64_t time_ns, uint64_t by_ns)
{
    return time_ns - KP_MIN(by_ns, time_ns);
}

static void advance(struct kp_pump *pump, uint64_t watermark_ns)
{
    pump->watermark_ns = watermark_ns;
    kp_resolver_forget_before(pump->resolver, before(watermark_ns, ARRIVAL_NS));
}

// The next chunks, ready to be decoded. They end where a drain did.
static struct kp_chunks take_slice(struct kp_chunks *chunks)
{
    struct kp_chunks slice = {0};
    size_t bytes = 0;
    while (chunks->first && (bytes < SLICE_BYTES || chunks->first->to_ns == slice.last->to_ns)) {
        bytes += chunks->first->raw_size;
        kp_chunks_push(&slice, kp_chunk_decompress(kp_chunks_pop(chunks)));
    }
    return slice;
}

void kp_pump_decode(struct kp_pump *pump, uint64_t lag_ns)
{
    struct kp_chunks chunks = {0};
    uint64_t last_ns = before(kp_collector_take(pump->feed, &chunks), lag_ns);
    kp_resolver_update(pump->resolver);
    do {
        struct kp_chunks slice = take_slice(&chunks);
        uint64_t watermark_ns =
            chunks.first ? KP_MIN(before(chunks.first->from_ns, ARRIVAL_NS), last_ns) : last_ns;
        pump->decode(pump, &slice, watermark_ns);
        advance(pump, watermark_ns);
    } while (chunks.first);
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
