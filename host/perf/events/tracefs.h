// The kernel's tracepoints. Where tracefs is not mounted it is mounted for this process alone.
#pragma once

#include "base/error.h"
#include "perf/events/names.h"

#include <stdint.h>

// The system of the uprobes that hosts define for themselves, which lists leave out.
#define KP_OWN_TRACEPOINTS "kperf_lua"

// Its root directory, for the caller to close; or -1.
int kp_tracefs_open(void);

// Finds "system:name" in any letter case, and gives it in the kernel's, for the caller to free.
char *kp_tracepoint_find(const char *name, uint64_t *id, struct kp_error *err);

// The id to open it by. Refuses one that is the kernel's return probe on a program's function.
bool kp_tracepoint_id(const char *name, uint64_t *id, struct kp_error *err);

// Adds each "system:name" that matches a shell pattern of that form, in any letter case.
bool kp_tracepoint_list(const char *pattern, struct kp_names *into, struct kp_error *err);

// A file of a tracepoint that is named in the kernel's letter case. The caller frees it.
char *kp_tracepoint_read(const char *name, const char *file, struct kp_error *err);
