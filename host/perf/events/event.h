// An event spec, resolved to what perf_event_open takes.
#pragma once

#include "perf/events/encoding.h"

// The caller owns the result. An unknown name is `not_found`, with the nearest right one.
struct kp_event *kp_event_parse(const char *spec, struct kp_error *err);
void kp_event_free(struct kp_event *event);

// The text of a tracepoint's `format` file, which the caller frees.
char *kp_event_format(const struct kp_event *event, struct kp_error *err);
