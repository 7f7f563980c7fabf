// The counters that bpf/thread_counters.h reads: each event on each of the target's CPUs.
#pragma once

#include "perf/events/event.h"
#include "process/target.h"

extern const size_t kp_span_max_events;

// Opens `event` and puts it in the program's map as its `index`th. The map keeps it open.
bool kp_span_counter_install(int map, size_t index, const struct kp_event *event,
                             const struct kp_target *target, struct kp_error *err);
