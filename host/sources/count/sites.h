// The threads, CPUs and cgroups on which the perf backend has counters: choosing and opening them.
// perf_backend.c switches and reads them.
#pragma once

#include "base/map.h"
#include "sources/count/backend.h"
#include "sources/count/inherited.h"

struct kp_count_site {
    struct kp_count_origin origin;
    struct kp_counter_set set;
    struct kp_inherited *inherited; // NULL unless later threads are told apart
    int anchor;                     // see kp_count_site_anchor; or -1
};

struct kp_perf_backend {
    struct kp_count_backend base;
    const struct kp_count_plan *plan;
    struct kp_counter_options options;
    bool splits_inherited; // later threads are told apart
    bool reports_exits;    // by their own reports
    bool has_children;
    bool running;
    struct kp_later *later; // there if it `sweeps`
    size_t exit_pages;
    KP_VEC(struct kp_count_site) sites;
    struct kp_map attached; // tids
    struct kp_reading *changes;
};

// For the plan's target or, with `options.uncore`, its devices. Close them after a failure too.
bool kp_count_sites_open(struct kp_perf_backend *backend, struct kp_error *err);
void kp_count_sites_close(struct kp_perf_backend *backend);

// An event that is not inherited keeps the kernel from swapping a thread's counters with those of
// a child, which may have missed the request to enable them.
void kp_count_site_anchor(struct kp_count_site *site);

// Counts the target's threads that have no site, or with `processes` whose process has none, and
// gives what they have in common.
size_t kp_count_sites_missed(const struct kp_perf_backend *backend, bool processes,
                             struct kp_task_id *common);
