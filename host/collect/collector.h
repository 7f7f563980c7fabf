// The thread that empties the kernel's buffers, whatever Lua is doing. It starts with the first
// feed. All of these functions are for the loop thread.
#pragma once

#include "base/error.h"
#include "collect/chunk.h"

// Something to empty. Embed it, zeroed, in a struct of your own and set the first five members.
// From kp_collector_add to kp_collector_remove, what `drain` touches is the collector thread's.
struct kp_feed {
    // Moves what has arrived to `out`, in about `room` bytes at most, and counts the rest as lost.
    // That must include every record from before `now_ns`. It is called when one of the feed's
    // descriptors is readable, at kp_collector_sync, and a few times a second besides.
    void (*drain)(struct kp_feed *feed, uint64_t now_ns, size_t room, struct kp_chunks *out);
    size_t memory; // the most that may wait for the loop thread
    bool leads;    // others' records depend on its own, so it is drained before each of them
    // Less than this waits for the next sweep, since decoding is far cheaper with warm caches.
    size_t batch_bytes;
    // Unless 0, it is a flight recorder: the oldest chunks make way for new ones, once they are
    // well past this age or `memory` is full, and new ones do not wake the loop thread.
    uint64_t keep_ns;
    _Atomic bool urgent; // nothing waits for a sweep; the loop thread may change it at any time
    // For buffers that tell of their records late. Unless 0, `drain` keeps it at the time before
    // which it has moved every record, and that is the watermark instead of `now_ns`.
    uint64_t complete_ns;
    bool hurries; // `drain` sets it to wake the loop thread this once, even for a flight recorder
    // `drain` sets it when it was woken for nothing. The descriptors then go unwatched until it
    // clears this, or has not been called for 15 ms.
    bool rests;

    // The collector's own.
    uint64_t rests_until_ns; // 0 while its descriptors are watched
    KP_VEC(int) fds;
    bool due;
    bool compresses;
    struct kp_chunks backlog; // older than `queue`, and compressed
    struct kp_chunks queue;
    uint64_t watermark_ns;
    uint64_t short_by_ns;
};

// The descriptors stay the caller's, and open until the feed is removed. Until then the worker pool
// is held, unless the feed only `leads`: the sideband outlasts its target's capture.
bool kp_collector_add(struct kp_feed *feed, const int *fds, size_t fd_count, struct kp_error *err);

// Drops what was not taken. Does nothing for a feed that is not added.
void kp_collector_remove(struct kp_feed *feed);

// Has `feed` drained now, and waits for that.
void kp_collector_sync(struct kp_feed *feed);

// Moves the queued chunks to `into`. Returns the time before which no more records will come.
// Chunks with dumps are compressed if much was waiting, unless the feed is a flight recorder.
uint64_t kp_collector_take(struct kp_feed *feed, struct kp_chunks *into);

// No record of a flight recorder that is yet to be taken arrived before this time.
uint64_t kp_collector_oldest(const struct kp_feed *feed);

// The most by which `memory` has left a flight recorder short of `keep_ns`. Its source reports
// this as the statistic "history_short_by".
uint64_t kp_collector_short_by(const struct kp_feed *feed);

// Calls `function` on the collector thread, between two drains, and waits for that.
// There must be a feed.
void kp_collector_call(void (*function)(void *context), void *context);

// Readable while there may be chunks to take, until kp_collector_acknowledge. -1 before any feed.
int kp_collector_fd(void);
void kp_collector_acknowledge(void);
