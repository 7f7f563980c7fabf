// The frames at many addresses as a Table, for kperf.symbols.
#pragma once

#include "process/lookup.h"
#include "table/table.h"

// A row for each frame, in the order of `addresses` and from the innermost. An address of which
// nothing is known has none.
struct kp_table *kp_lookup_frames(struct kp_lookup *lookup, const uint64_t *addresses, size_t count,
                                  bool demangle);
