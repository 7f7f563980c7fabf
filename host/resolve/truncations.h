// Counts a source's truncated stacks by cause.
#pragma once

#include "collect/source.h"
#include "unwind/unwind.h"

// Zeroed, it has counted none.
struct kp_truncations {
    uint64_t by_end[KP_UNWIND_NO_CALLER + 1];
};

// Takes a whole stack too.
static inline void kp_truncations_add(struct kp_truncations *truncations, enum kp_unwind_end end)
{
    truncations->by_end[end]++;
}

// Reports `truncated`, and the statistics of its causes.
void kp_truncations_report(const struct kp_truncations *truncations, kp_stat_visitor *visit,
                           void *context);
