// The user side of a raw stack as a list of frames: its addresses, what unwinding its dump adds to
// them, and the frames of the process's runtimes.
#pragma once

#include "resolve/resolver.h"

// Fills `resolver->frames`, innermost first, for the stack that the resolver is turned to.
struct kp_unwind_result kp_find_user_frames(struct kp_resolver *resolver,
                                            const struct kp_raw_stack *raw);
