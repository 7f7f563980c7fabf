// An event that counts on every CPU, for BPF programs to read.
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct kp_cpu_counter {
    int map; // a perf event array, by CPU
    KP_VEC(int) events;
};

// Close it after a failure too.
bool kp_cpu_counter_open(struct kp_cpu_counter *counter, const char *spec, struct kp_error *err);
void kp_cpu_counter_close(struct kp_cpu_counter *counter);
