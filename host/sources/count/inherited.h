// The counts of the threads and processes that one thread starts.
//
// An inherited counter reads as one sum. The ancestor's own part comes from a second set that its
// descendants do not inherit, which also keeps the kernel from swapping its counters with theirs.
// Of the rest, each descendant can report its part when it exits.
#pragma once

#include "sources/count/later.h"

struct kp_inherited;

// Linux 5.13 stopped writing those reports, until 6.19 and some later releases of older series.
bool kp_inherited_can_report(void);

// Borrows `plan` and `own`, the ancestor's set at the same `site`, which was opened with `options`.
// If that is inherited by the threads of the process `pid`, only other processes are told apart.
// It borrows `later` too, which may be NULL unless it is to `report_exits`.
struct kp_inherited *kp_inherited_open(const struct kp_count_plan *plan,
                                       const struct kp_counter_set *own, struct kp_perf_site site,
                                       struct kp_counter_options options, pid_t pid,
                                       struct kp_later *later, bool report_exits,
                                       struct kp_error *err);
void kp_inherited_close(struct kp_inherited *inherited); // takes NULL

// Makes the buffers for reports, for which the site must name a CPU. Each gets `pages`, if it may,
// and is added to the epoll set `epoll`.
bool kp_inherited_listen(struct kp_inherited *inherited, size_t pages, int epoll,
                         struct kp_error *err);

// So that the ancestor's events never pass for a descendant's, enable this after its own set, and
// disable or read this before.
void kp_inherited_enable(struct kp_inherited *inherited, bool on);
void kp_inherited_read(struct kp_inherited *inherited);

// Reports those that have exited. Returns how many reports the kernel had no room for.
uint64_t kp_inherited_sweep(struct kp_inherited *inherited, struct kp_tally *tally);

// Reports what was read and no exit has reported, as the task `whose`. Returns whether there was
// any.
bool kp_inherited_report_rest(struct kp_inherited *inherited, struct kp_task_id whose,
                              struct kp_tally *tally);
