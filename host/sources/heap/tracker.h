// Pairs allocations with their frees. It holds the sampled blocks that are live, and makes a row of
// each as it ends: at its free, or with its process or the source. For the loop thread only.
#pragma once

#include "collect/source.h"
#include "programs/heap.h"
#include "resolve/resolver.h"

struct kp_tracker;

// Blocks that live for less than `min_dur_ns` make no rows.
struct kp_tracker *kp_tracker_new(uint64_t period, uint64_t min_dur_ns, bool has_stacks);
void kp_tracker_free(struct kp_tracker *tracker); // takes NULL

// Unwinds a stack, for the event whose `head.stack` will be `token`. It was taken at the
// allocator's entry if `call_bytes` is 0, and else in the caller, that far before the return
// address.
void kp_tracker_add_stack(struct kp_tracker *tracker, uint64_t token, struct kp_resolver *resolver,
                          const struct kp_raw_stack *raw, size_t call_bytes);

// Events must come in the order of their causes.
void kp_tracker_apply(struct kp_tracker *tracker, const struct kp_heap_event *event);

// Ends the blocks of the processes that are gone. All events before `watermark_ns` have been
// applied.
void kp_tracker_reap(struct kp_tracker *tracker, const struct kp_resolver *resolver,
                     uint64_t watermark_ns);

// Ends all blocks.
void kp_tracker_finish(struct kp_tracker *tracker, uint64_t end_ns);

// The rows of the blocks that have ended, which `take` removes; and rows for those live now.
struct kp_table *kp_tracker_read(struct kp_tracker *tracker, bool take);
struct kp_table *kp_tracker_live(struct kp_tracker *tracker, uint64_t now_ns);

// When the most bytes were live so far.
uint64_t kp_tracker_peak_ns(const struct kp_tracker *tracker);

// Reports rows, and with stacks lost_stacks and truncated.
void kp_tracker_report(const struct kp_tracker *tracker, kp_stat_visitor *visit, void *context);
