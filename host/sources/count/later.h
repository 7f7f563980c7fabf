// Counts later threads while they run.
//
// An inherited event tells a descendant's counts only at its exit, if at all. So a thread that is
// found alive gets events of its own. What those have given is taken off its report at exit, or
// else off the sum of all descendants, which leaves what it did before it was found.
#pragma once

#include "sources/count/set.h"

struct kp_later;

// Borrows `plan`. Its buffers are added to the epoll set `epoll`. `by_cpu` and `reports_exits` say
// whether the inherited events are opened on each CPU, and whether descendants report their exits.
struct kp_later *kp_later_new(const struct kp_count_plan *plan, int epoll, bool by_cpu,
                              bool reports_exits);
void kp_later_free(struct kp_later *later); // takes NULL

// Listens for the births of the descendants of a thread. With `counts_process`, the
// threads of its process are counted already.
bool kp_later_watch(struct kp_later *later, struct kp_task_id thread, bool counts_process,
                    struct kp_error *err);

// Takes note of births. Call it before exits are reported.
void kp_later_sweep(struct kp_later *later);

// Opens running events on those that were born since the last call, as far as descriptors allow.
void kp_later_attach(struct kp_later *later);

// Enable these after the inherited events, and disable them before.
void kp_later_enable(struct kp_later *later, bool on);
void kp_later_read(struct kp_later *later, struct kp_tally *tally);

// Takes what has been given of a thread off `readings`, its totals on one CPU at its exit.
void kp_later_note_exit(struct kp_later *later, const struct kp_count_origin *origin,
                        struct kp_reading *readings, struct kp_tally *tally);

// Takes what has been given of those that reported no exit off `readings`,
// the unreported totals of one ancestor's descendants on `cpu` (or -1). Nothing is taken off twice.
void kp_later_deduct(struct kp_later *later, int cpu, struct kp_reading *readings);
