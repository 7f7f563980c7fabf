// The BPF backend of counting: one set of counters on each CPU, however many tasks are watched.
#pragma once

#include "sources/count/backend.h"

// Borrows the plan.
struct kp_count_backend *kp_count_bpf_open(const struct kp_count_plan *plan, struct kp_error *err);
