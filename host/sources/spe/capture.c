#include "sources/spe/capture.h"

#include "base/clock.h"

#include <unistd.h>

// A buffer that fills slowly tells of nothing for long, and would hold up the rows of all others.
#define FLUSH_EVERY_NS (400 * KP_NS_PER_MS)
// A trigger learns of a moment late, and then asks for a snapshot of the history before it.
#define SNAPSHOT_SLACK_NS (2 * KP_NS_PER_S)

// Has each buffer tell of what it holds, at a cost that does not depend on the number of threads.
static void stop_each_briefly(struct kp_spe_capture *capture, uint64_t since_ns)
{
    struct kp_cpuset cpus = *capture->buffers.cpus;
    if (capture->fanout.is_on_tasks)
        cpus = kp_spe_buffers_claim_running(&capture->buffers, since_ns);
    if (capture->preempts)
        kp_preempt(&capture->preempter, &cpus);
    uint64_t longest_ns = 0;
    KP_CPUSET_EACH (cpu, &cpus) {
        uint64_t start_ns = kp_now_ns();
        kp_fanout_restart(&capture->fanout, cpu);
        uint64_t took_ns = kp_now_ns() - start_ns;
        longest_ns = KP_MAX(longest_ns, took_ns);
    }
    capture->off_ns += longest_ns;
}

// Buffers that are overwritten must stand still while they are copied.
static void take_snapshot(struct kp_spe_capture *capture, size_t room, struct kp_chunks *out)
{
    uint64_t start_ns = kp_now_ns();
    kp_fanout_enable(&capture->fanout, false);
    struct kp_spe_moment moment = kp_spe_moment_now();
    kp_spe_buffers_drain(&capture->buffers, &moment, room, out);
    kp_fanout_enable(&capture->fanout, true);
    capture->off_ns += kp_now_ns() - start_ns;
}

static void flush(struct kp_spe_capture *capture, size_t room, struct kp_chunks *out)
{
    if (capture->enabled && capture->buffers.overwrites) {
        take_snapshot(capture, room, out);
        return;
    }
    struct kp_spe_moment moment = kp_spe_moment_now();
    if (capture->enabled) {
        kp_spe_buffers_drain(&capture->buffers, NULL, room, out);
        stop_each_briefly(capture, moment.ns);
    }
    kp_spe_buffers_drain(&capture->buffers, &moment, room, out);
}

static void drain(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out)
{
    struct kp_spe_capture *capture = KP_CONTAINER(feed, struct kp_spe_capture, feed);
    struct kp_spe_buffers *buffers = &capture->buffers;
    bool flushes = capture->flushed_ns < capture->flush_wanted_ns ||
                   (!buffers->overwrites && now_ns - capture->flushed_ns >= FLUSH_EVERY_NS);
    if (capture->waits_for_exec) {
        kp_spe_buffers_drain(buffers, NULL, room, out);
        capture->waits_for_exec = !buffers->has_run;
    }
    if (!capture->waits_for_exec) {
        kp_fanout_settle(&capture->fanout);
        if (flushes)
            flush(capture, room, out);
        else
            kp_spe_buffers_drain(buffers, NULL, room, out);
        if (capture->enabled && buffers->needs_restart)
            kp_fanout_enable(&capture->fanout, true);
        buffers->needs_restart = false;
    }
    if (flushes)
        feed->complete_ns = capture->flushed_ns = now_ns;
    // A snapshot may never be asked for, and what it holds from before the history is not wanted.
    uint64_t history_ns = feed->keep_ns + SNAPSHOT_SLACK_NS;
    if (buffers->overwrites && feed->keep_ns && now_ns > feed->complete_ns + history_ns)
        feed->complete_ns = now_ns - history_ns;
    capture->troubles.truncations = buffers->troubles.truncations;
    capture->troubles.collisions = buffers->troubles.collisions;
    capture->troubles.lost_switches = buffers->troubles.lost_switches;
    capture->troubles.dropped = buffers->troubles.dropped;
}

static bool includes_host(const struct kp_target *target)
{
    KP_VEC_EACH (root, &target->roots) {
        if (root->pid == getpid())
            return true;
    }
    return false;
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
    capture->flushed_ns = capture->feed.complete_ns = kp_now_ns();

    // An event that starts without a buffer stays stopped, so they are enabled only afterwards.
    struct kp_fanout_plan plan = {
        .events = events->leaders.items,
        .event_count = events->leaders.count,
        .target = request->target,
    };
    bool is_held = request->target->held && !kp_fanout_widens(&plan);
    plan.enabled = capture->waits_for_exec = is_held && capture->enabled;
    const struct kp_rings *rings = &capture->buffers.rings;
    struct kp_fanout_output output = {&events->cpus, kp_spe_buffers_connect, &capture->buffers};
    bool opened = kp_fanout_open_to(&capture->fanout, &plan, &output, err);
    capture->preempts = capture->fanout.is_on_tasks && !includes_host(request->target);
    if (!opened || !kp_collector_add(&capture->feed, rings->fds.items, rings->fds.count, err)) {
        kp_spe_capture_close(capture);
        return false;
    }
    if (!is_held && !request->paused)
        kp_spe_capture_enable(capture, true);
    return true;
}

void kp_spe_capture_close(struct kp_spe_capture *capture)
{
    kp_collector_remove(&capture->feed);
    kp_preempter_free(&capture->preempter);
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

struct kp_spe_troubles kp_spe_capture_troubles(const struct kp_spe_capture *capture)
{
    return (struct kp_spe_troubles){
        .truncations = capture->troubles.truncations,
        .collisions = capture->troubles.collisions,
        .lost_switches = capture->troubles.lost_switches,
        .dropped = capture->troubles.dropped,
    };
}
