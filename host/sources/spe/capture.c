#include "sources/spe/capture.h"

#include "base/clock.h"

// A buffer that fills slowly tells of nothing for long, and would hold up the rows of all others.
#define FLUSH_EVERY_NS (400 * KP_NS_PER_MS)
// That, and the collector's longest pause between two drains.
#define MOST_UNFLUSHED_NS (2 * FLUSH_EVERY_NS)

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct kp_spe_capture *capture = KP_CONTAINER(feed, struct kp_spe_capture, feed);
    struct kp_spe_buffers *buffers = &capture->buffers;
    bool flushes = capture->flushed_ns < capture->flush_wanted_ns ||
                   (!buffers->overwrites && now_ns - capture->flushed_ns >= FLUSH_EVERY_NS);
    if (capture->waits_for_exec) {
        kp_spe_buffers_drain(buffers, false, room, out);
        capture->waits_for_exec = !buffers->has_run;
    }
    if (!capture->waits_for_exec) {
        if (flushes && capture->enabled)
            kp_fanout_enable(&capture->fanout, false);
        kp_spe_buffers_drain(buffers, flushes, room, out);
        if (capture->enabled && (flushes || buffers->needs_restart))
            kp_fanout_enable(&capture->fanout, true);
        else
            kp_fanout_settle(&capture->fanout);
        buffers->needs_restart = false;
    }
    if (flushes) {
        capture->earlier_flushed_ns = capture->flushed_ns;
        capture->flushed_ns = now_ns;
    }
    capture->troubles.truncations = buffers->troubles.truncations;
    capture->troubles.collisions = buffers->troubles.collisions;
    capture->troubles.lost_switches = buffers->troubles.lost_switches;
    capture->troubles.dropped = buffers->troubles.dropped;
}

bool kp_spe_capture_open(struct kp_spe_capture *capture, const struct kp_spe_events *events,
                         const struct kp_spe_request *request, struct kp_error *err)
{
    capture->feed = (struct kp_feed){
        .drain = drain,
        .memory = request->memory,
        .batch_bytes = 2 << 20,
        .keep_ns = request->keep_ns,
    };
    capture->buffers.cpus = &events->cpus;
    capture->buffers.wanted_bytes = request->buffer_bytes;
    capture->buffers.overwrites = request->snapshot;
    capture->enabled = !request->paused;
    capture->waits_for_exec = request->target->held && capture->enabled;
    capture->flushed_ns = capture->earlier_flushed_ns = kp_now_ns();

    // An event that starts without a buffer stays stopped, so they are enabled only afterwards.
    struct kp_fanout_plan plan = {
        .events = events->leaders.items,
        .event_count = events->leaders.count,
        .target = request->target,
        .enabled = capture->waits_for_exec,
    };
    const struct kp_rings *rings = &capture->buffers.rings;
    struct kp_fanout_output output = {&events->cpus, kp_spe_buffers_connect, &capture->buffers};
    if (!kp_fanout_open_to(&capture->fanout, &plan, &output, err) ||
        !kp_collector_add(&capture->feed, rings->fds.items, rings->fds.count, err)) {
        kp_spe_capture_close(capture);
        return false;
    }
    if (!request->target->held && !request->paused)
        kp_spe_capture_enable(capture, true);
    return true;
}

void kp_spe_capture_close(struct kp_spe_capture *capture)
{
    kp_collector_remove(&capture->feed);
    kp_fanout_close(&capture->fanout);
    kp_spe_buffers_unmap(&capture->buffers);
}

struct switching {
    struct kp_spe_capture *capture;
    bool on;
};

static void switch_events(void *context)
{
    const struct switching *switching = context;
    switching->capture->enabled = switching->on;
    switching->capture->waits_for_exec = false;
    kp_fanout_enable(&switching->capture->fanout, switching->on);
}

void kp_spe_capture_enable(struct kp_spe_capture *capture, bool on)
{
    kp_collector_call(switch_events, &(struct switching){capture, on});
}

void kp_spe_capture_flush(struct kp_spe_capture *capture)
{
    capture->flush_wanted_ns = kp_now_ns();
    kp_collector_sync(&capture->feed);
}

uint64_t kp_spe_capture_take(struct kp_spe_capture *capture, struct kp_chunks *into)
{
    // A flush is made known a moment before its chunks are queued.
    uint64_t earlier_ns = capture->earlier_flushed_ns, flushed_ns = capture->flushed_ns;
    return flushed_ns <= kp_collector_take(&capture->feed, into) ? flushed_ns : earlier_ns;
}

uint64_t kp_spe_capture_oldest(const struct kp_spe_capture *capture)
{
    uint64_t arrived_ns = kp_collector_oldest(&capture->feed);
    return arrived_ns - KP_MIN(arrived_ns, MOST_UNFLUSHED_NS);
}

struct kp_spe_troubles kp_spe_capture_troubles(const struct kp_spe_capture *capture)
{
    return (struct kp_spe_troubles){
        .truncations = capture->troubles.truncations,
        .collisions = capture->troubles.collisions,
        .lost_switches = capture->troubles.lost_switches,
        .dropped = capture->troubles.dropped,
    };
}
