// The loop thread's side of a live source's feed. It takes what the collector has queued, brings
// the resolver up to date, has the source decode what is before the watermark, and then lets the
// resolver forget what no record can ask about any more.
//
// A flight recorder (a feed with `keep_ns`) leaves its history raw in the feed until it is asked
// for rows, and its resolver remembers as far back as that history goes.
#pragma once

#include "collect/collector.h"

struct kp_resolver;

// Embed it, zeroed, in a source and set the first four members.
struct kp_pump {
    struct kp_feed *feed;
    struct kp_resolver *resolver;
    // Takes over `chunks`. Makes rows of the records from before `watermark_ns`, and holds back
    // the rest for the next call.
    void (*decode)(struct kp_pump *pump, struct kp_chunks *chunks, uint64_t watermark_ns);
    // Drops what was held back, which has become older than a flight recorder keeps. It may be
    // NULL if the feed is never one.
    void (*discard)(struct kp_pump *pump);

    uint64_t watermark_ns; // what is from before it has been decoded or dropped
};

// The work of a source's `pump`: decodes what has arrived, unless that is history to be kept.
void kp_pump_run(struct kp_pump *pump);

// Decodes what has arrived, history too, up to `lag_ns` before the feed's watermark.
void kp_pump_decode(struct kp_pump *pump, uint64_t lag_ns);

// The work of a source's `catch_up`: the same, after having the feed drained.
void kp_pump_catch_up(struct kp_pump *pump, uint64_t lag_ns);
