// The formats of tracepoints that a perf.data stores, in the layout of trace-cmd's files.
#pragma once

#include "formats/perfdata/file.h"

#define KP_TRACING_MAGIC "\x17\x08\x44tracing"

struct kp_stored_tracepoint {
    char *name; // "sched:sched_switch"
    char *format;
};

// False if it is damaged; the formats before the damage are kept.
bool kp_perfdata_add_tracing(struct kp_perfdata *file, struct kp_bytes data);
void kp_perfdata_free_tracing(struct kp_perfdata *file);

// NULL if the event is no tracepoint, or its format is not stored.
const struct kp_stored_tracepoint *kp_perfdata_tracepoint(const struct kp_perfdata *file,
                                                          const struct perf_event_attr *attr);
