// The source of counts: rows at each interval, or of what has changed since the last read.
#pragma once

#include "collect/source.h"
#include "sources/count/backend.h"

// Names threads for a backend that cannot. Embed it in a struct of your own. For the loop thread.
struct kp_thread_name_finder {
    // Fills in the `comm` of each row. Unless they are only peeked at, no earlier rows will follow.
    void (*name)(struct kp_thread_name_finder *finder, struct kp_chunk *rows, bool peeked);
    void (*free)(struct kp_thread_name_finder *finder);
};

// Takes over a settled `plan`, the `backend` for its target and `finder`, even if it fails.
// Those two may be NULL. On a held command it opens paused: enable it just before that is let go,
// unless the plan is paused.
struct kp_source *kp_count_source_open(struct kp_count_plan *plan, struct kp_count_backend *backend,
                                       struct kp_thread_name_finder *finder, struct kp_error *err);
