// The rules of Go code, from the table that its runtime unwinds by. Go's .debug_frame is made from
// the same table, but says nothing of the frame pointer, nor of the functions that switch stacks.
#pragma once

#include "symbol/cfi/decode.h"
#include "symbol/elf/golang.h"
#include "symbol/flow/machine.h"

// False if it is not Go code. `is_return` says that a call ends at `vaddr`.
bool kp_golang_rules(const struct kp_golang *golang, const struct kp_isa *isa, uint64_t vaddr,
                     bool is_return, struct kp_cfi_draft *draft);
