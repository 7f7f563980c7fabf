// Which events the target's later threads can safely inherit.
//
// At each fork, the kernel has the driver check an inherited event again, with the rights of the
// task that forks (inherit_event). A refusal fails that fork or pthread_create. Any task may give
// up its rights, so an event whose driver checks privilege goes on whole CPUs instead.
#pragma once

#include "perf/events/event.h"

enum kp_inheritance {
    KP_INHERIT_SAFE,
    // kernel.perf_event_paranoid lets anyone pass the check, but a security module may not. It is
    // inherited only where whole CPUs cannot be watched.
    KP_INHERIT_IF_NEEDED,
    KP_INHERIT_NEVER,
};

enum kp_inheritance kp_inheritance_of(const struct kp_encoding *encoding);

// Fills `err` for an event that cannot be inherited, and that nothing else can `verb`. Returns
// false.
bool kp_inheritance_refuse(struct kp_error *err, const char *verb, const char *name);
