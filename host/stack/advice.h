// What to do about a language runtime whose functions a profile does not name.
#pragma once

#include "stack/store.h"
#include "table/column.h"

// The remedy for JIT code without names, by the runtime that the store has frames of.
const char *kp_advice_for_jit(const struct kp_stacks *stacks);

// Warns if a notable share of a column's stacks or addresses end in an interpreter that could show
// its functions. It is for a store that has no frames of a runtime.
void kp_advise_on_interpreters(const struct kp_column *column);
