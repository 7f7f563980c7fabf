// Interns stacks that are each given as a change to their thread's last one. Many at a time, that
// is done on a worker while the next are gathered. For the loop thread only.
#pragma once

#include "base/vec.h"
#include "stack/store.h"

enum {
    KP_INTERNER_THREADS = 64,
};

// A stack: so many of the outermost frames of the thread's last one, and then some more.
struct kp_stack_change {
    uint32_t thread; // below KP_INTERNER_THREADS
    uint32_t kept;
    uint32_t added; // not 0
};

struct kp_stack_interner;

// Borrows `stacks`, which freeing does not touch unless stacks are pending.
struct kp_stack_interner *kp_stack_interner_new(struct kp_stacks *stacks);
void kp_stack_interner_free(struct kp_stack_interner *interner); // takes NULL

// Room for the frames that the next change adds, outermost first. Their `caller` is not used.
struct kp_stack_node *kp_stack_interner_room(struct kp_stack_interner *interner, size_t count);

// From then until kp_stack_interner_finish, nothing of the store but its locations may be used.
void kp_stack_interner_add(struct kp_stack_interner *interner, struct kp_stack_change change);

// Adds the stack at `index` of those to come from kp_stack_interner_finish once more. No thread's
// last one changes.
void kp_stack_interner_repeat(struct kp_stack_interner *interner, uint32_t index);

// The ids of the stacks that were added since the last call, in order. Valid until the next one.
const uint32_t *kp_stack_interner_finish(struct kp_stack_interner *interner, size_t *count);
