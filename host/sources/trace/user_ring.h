// A source for a ring buffer or a perf event array of a user's own object.
#pragma once

#include "sources/trace/ring_source.h"

// Each record is decoded as if it followed a struct kp_row, which has the time of its arrival.
// None of the fields may be a stack. Code and data are resolved in
// the process that a field `tgid` or else `pid` names, if that is the target's, and in the kernel.
// It starts running, with what the buffer holds.
struct kp_source *kp_user_ring_open(int map, const struct kp_ring_request *request,
                                    struct kp_error *err);
