// The kernel's side of live SPE: its events and buffers, which the collector thread empties and
// keeps running. All of these functions are for the loop thread.
#pragma once

#include "collect/collector.h"
#include "sources/spe/buffers.h"
#include "sources/spe/preempt.h"
#include "sources/spe/request.h"

// Zeroed, it is closed. While it is open, most of it is the collector thread's.
struct kp_spe_capture {
    struct kp_feed feed;
    struct kp_spe_buffers buffers;
    struct kp_fanout fanout;
    struct kp_preempter preempter;
    bool preempts;       // the events leave a CPU whenever a thread of the host's gets it
    bool waits_for_exec; // until then, enabling would start the events too soon
    bool enabled;
    uint64_t flushed_ns;

    // The two threads share these.
    _Atomic uint64_t flush_wanted_ns;
    _Atomic uint64_t off_ns; // no CPU's events were stopped for longer than this, to be flushed
    struct {
        _Atomic uint64_t truncations, collisions, lost_switches, dropped;
    } troubles;
};

// `events` must outlive it. After a failure it is closed.
bool kp_spe_capture_open(struct kp_spe_capture *capture, const struct kp_spe_events *events,
                         const struct kp_spe_request *request, struct kp_error *err);
// Keeps the troubles, and can be opened again.
void kp_spe_capture_close(struct kp_spe_capture *capture);

// Not for a target that is still held.
void kp_spe_capture_enable(struct kp_spe_capture *capture, bool on);

// Has every record up to now queued.
void kp_spe_capture_flush(struct kp_spe_capture *capture);

struct kp_spe_troubles kp_spe_capture_troubles(const struct kp_spe_capture *capture);
