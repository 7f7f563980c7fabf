// Interns a plain call chain: a stack of addresses alone, as frame pointers give and recordings
// hold. The result is that of user_frames.h and stacks.c, several times sooner. For stacks.c only.
#pragma once

#include "resolve/resolver.h"

// Sets the resolver's `last_chain` and `shared_count`, once it has been turned to the stack's
// space.
void kp_chain_compare(struct kp_resolver *resolver, const struct kp_raw_stack *raw);

// Adds the stack to the interner of `last_chains`, if that set `last_chain`. Returns whether the
// same addresses will always come to that stack.
bool kp_chain_add(struct kp_resolver *resolver, const struct kp_raw_stack *raw,
                  enum kp_unwind_end *end);
