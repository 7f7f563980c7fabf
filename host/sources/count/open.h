// Opens a source of counts with one backend or the other.
#pragma once

#include "sources/count/source.h"

enum kp_count_method {
    KP_COUNT_BEST,
    KP_COUNT_PERF,
    KP_COUNT_BPF,
};

// Takes over a settled plan, even if it fails. `method` is left at the one that was used.
struct kp_source *kp_count_open(struct kp_count_plan *plan, enum kp_count_method *method,
                                struct kp_error *err);
