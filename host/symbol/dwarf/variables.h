// Reads a function's variables and their locations from DWARF (version 5, section 2.6).
#pragma once

#include "symbol/types/variable.h"

// Fills the empty `function` with the one whose code holds `vaddr`, and all that was inlined into
// it. `types` is of kp_dwarf_types_new.
bool kp_dwarf_function(struct kp_types *types, uint64_t vaddr, struct kp_subprogram *function);

// Where the code after the prologue starts, or 0 if the line table does not say. Without
// optimisation, parameters reach their homes in the frame only there.
uint64_t kp_dwarf_prologue_end(struct kp_types *types, const struct kp_subprogram *function);
