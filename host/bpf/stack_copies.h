// Copies the stacks of a target's sleeping threads for the baseline's programs: see
// bpf/stack_copy.h.
#pragma once

#include "process/target.h"

// Replaces what `map` holds. A thread that cannot be read, or finds no room, is left out.
void kp_stack_copies_fill(int map, const struct kp_target *target);
