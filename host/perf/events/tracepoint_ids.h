// The ids of all tracepoints, at half the cost of listing them and asking tracefs.h for each.
#pragma once

#include <stdint.h>

typedef void kp_tracepoint_visitor(void *context, const char *system, const char *name,
                                   uint64_t id);

// Visits those whose ids can be read, in the order of kp_tracepoint_list.
void kp_tracepoint_visit_ids(kp_tracepoint_visitor *visit, void *context);
