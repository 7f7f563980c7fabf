// The CPU vendors' own event names, from libpfm4. Loading it costs 2 ms and 2 MB, so that waits
// until a name is found nowhere else. Without the library no name is known.
#pragma once

#include "base/error.h"
#include "perf/events/names.h"

#include <linux/perf_event.h>

// Sets the type and configuration. An error is `not_found` only if the event itself is unknown.
bool kp_vendor_encode(const char *name, struct perf_event_attr *attr, struct kp_error *err);

// Adds the names of this CPU's events, as "event" or "event.mask", and a description of each.
void kp_vendor_list(struct kp_names *names, struct kp_names *descriptions);

bool kp_vendor_available(void);
