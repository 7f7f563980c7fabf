#include "resolve/truncations.h"

void kp_truncations_report(const struct kp_truncations *truncations, kp_stat_visitor *visit,
                           void *context)
{
    const uint64_t *counts = truncations->by_end;
    uint64_t unreadable =
        counts[KP_UNWIND_UNREADABLE] + counts[KP_UNWIND_OTHER_STACK] + counts[KP_UNWIND_RED_ZONE];
    uint64_t all = counts[KP_UNWIND_TOO_DEEP] + unreadable + counts[KP_UNWIND_GENERATED] +
                   counts[KP_UNWIND_NO_CALLER];
    visit("truncated", (double)all, context);
    visit("truncated_deep", (double)counts[KP_UNWIND_TOO_DEEP], context);
    visit("truncated_unreadable", (double)unreadable, context);
    visit("truncated_other_stack", (double)counts[KP_UNWIND_OTHER_STACK], context);
    visit("truncated_red_zone", (double)counts[KP_UNWIND_RED_ZONE], context);
    visit("truncated_generated", (double)counts[KP_UNWIND_GENERATED], context);
}
