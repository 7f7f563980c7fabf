// The counts of the threads and processes that one thread starts, each by itself.
//
// An inherited counter reads as one sum, but each heir reports its part when it exits. The
// ancestor's own part comes from a second set that is not inherited, which also keeps the kernel
// from swapping its counters with an heir's.
#pragma once

#include "pmu/counter_set.h"

struct kp_heirs;

// Borrows `plan` and `own`, the ancestor's set at the same `site`. That must name a CPU, or the
// kernel gives no buffers. Each gets `pages`, if it may, and is added to the epoll set `epoll`.
struct kp_heirs *kp_heirs_open(const struct kp_count_plan *plan, const struct kp_counter_set *own,
                               struct kp_perf_site site, struct kp_counter_options options,
                               size_t pages, int epoll, struct kp_error *err);
void kp_heirs_close(struct kp_heirs *heirs); // takes NULL

void kp_heirs_enable(struct kp_heirs *heirs, bool on);

// Reports those that have exited. Returns how many reports the kernel had no room for.
uint64_t kp_heirs_sweep(struct kp_heirs *heirs, struct kp_tally *tally);

// Once both sets are disabled and `own` is read: reports what no exit has, as the task `whose`.
void kp_heirs_report_rest(struct kp_heirs *heirs, struct kp_task whose, struct kp_tally *tally);
