// The machine code around a table's addresses.
#pragma once

#include "table/table.h"

// Gives `ip` and `instruction` for the whole of each function that a row of `table` lies in. `ip`
// is the ELF's own address, and has names. Where the code is not at hand, as the kernel's or a
// JIT's is not, there is a row without an instruction for each address that occurs. The files
// of stored modules are found by build id, in `directory` too unless that is NULL.
//
// `*positions` gets a new column: for each row of `table`, its row of the result, from 1.
struct kp_table *kp_code_table(const struct kp_table *table, const char *directory,
                               struct kp_column **positions, struct kp_error *err);
