// Whatever produces rows. Embed it in a struct of your own. The verbs that scripts see are built
// on these calls in lua/kperf/internal/source, which makes no call but `read`, `stats` and `free`
// after `stop`. For the loop thread only.
#pragma once

#include "base/error.h"

#include <stdint.h>

struct kp_feed;
struct kp_resolver;
struct kp_source;
struct kp_table;

// Receives one of a source's totals since it was opened, such as "lost".
typedef void kp_stat_visitor(const char *name, double value, void *context);

struct kp_source_ops {
    // Turns what the collector has delivered into rows, without waiting for more.
    void (*pump)(struct kp_source *source);
    // Brings the rows up to `lag_ns` before now. A lag lets every CPU's records arrive, so that
    // the rows of one read all come before those of the next.
    void (*catch_up)(struct kp_source *source, uint64_t lag_ns);
    // A new reference to the queued rows, which `take` removes from the queue.
    struct kp_table *(*read)(struct kp_source *source, bool take);
    bool (*enable)(struct kp_source *source, bool on, struct kp_error *err);
    // Queues the last rows, and gives back all that it holds of the kernel's.
    void (*stop)(struct kp_source *source);
    // Reports at least "rows" and "lost".
    void (*stats)(struct kp_source *source, kp_stat_visitor *visit, void *context);
    // The source may not have been stopped.
    void (*free)(struct kp_source *source);
};

struct kp_source {
    const struct kp_source_ops *ops;
    // Unless 0, what happens later is to make no rows: a busy script is late to call `stop`.
    uint64_t end_ns;
    // If set, a script that must see rows at once can make it `urgent`.
    struct kp_feed *feed;
    // Set if probes on several targets may write to it, all of which this must then follow.
    struct kp_resolver *resolver;
};
