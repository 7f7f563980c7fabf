// The host's end of the channel to the preloaded library: a feed of kp_channel_record.
// The target can write anything to the shared memory, so nothing in it is trusted.
#pragma once

#include "collect/collector.h"
#include "sources/heap/channel.h"

struct kp_launch;

// Zero it, and set the feed's `memory`. It must not move while it is open.
struct kp_inbox {
    struct kp_feed feed;
    struct kp_channel *channel; // NULL while it is closed
    size_t ring_bytes;
    uint64_t tails[KP_CHANNEL_RINGS];
    int timer;              // the library has no descriptor to wake the collector with
    _Atomic bool is_behind; // records were left in the rings for want of `memory`
};

// Has `launch` preload the library, and keep the files that its programs will open.
// Close it after a failure too.
bool kp_inbox_open(struct kp_inbox *inbox, size_t bytes, uint64_t period, bool wants_stack,
                   struct kp_launch *launch, struct kp_error *err);
void kp_inbox_close(struct kp_inbox *inbox);
