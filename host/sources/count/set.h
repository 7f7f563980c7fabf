// A plan's events, opened in one place.
#pragma once

#include "sources/count/tally.h"

struct kp_counter_options {
    bool uncore;       // open those slots, and not the others
    bool inherit;      // later threads are counted too,
    bool children;     // and later processes
    bool report_exits; // each of those writes a PERF_RECORD_READ
    bool on_exec;
    bool enabled; // from the start
};

// The arrays have a place for each slot and one more, for a clock. A task's event on one CPU is
// enabled while the task runs on any, so only that clock can tell multiplexing from absence.
struct kp_counter_set {
    size_t size;
    int *fds; // -1 for what is not open
    struct kp_reading *totals;
    bool grouped; // a group is read in one call
};

// `set` is zeroed, and is left so on failure. `err->errnum` is ESRCH if the thread has gone.
bool kp_counter_set_open(struct kp_counter_set *set, const struct kp_count_plan *plan,
                         struct kp_perf_site site, struct kp_counter_options options,
                         struct kp_error *err);
// Takes a zeroed set too.
void kp_counter_set_close(struct kp_counter_set *set);

void kp_counter_set_enable(const struct kp_counter_set *set, const struct kp_count_plan *plan,
                           bool on);

// Updates `totals`, and gives their changes in an array of that size.
void kp_counter_set_read(struct kp_counter_set *set, const struct kp_count_plan *plan,
                         struct kp_reading *changes);

// Makes such changes fit for kp_tally_add, by the set's clock if it has one.
void kp_counter_set_retime(const struct kp_counter_set *set, struct kp_reading *changes);
