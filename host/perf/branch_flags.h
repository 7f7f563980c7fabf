// The column `branch_flags`, which has what a sample says of each of its `branches` beside the two
// addresses. That is the third word of a struct perf_branch_entry: whether it was mispredicted, its
// cycles, its type and so on. The words are in hex, with a space between them, latest first.
#pragma once

#include "base/buffer.h"

#include <linux/perf_event.h>
#include <stdint.h>

// Replaces what `text` holds. It is left empty if no branch has any flag.
void kp_branch_flags_format(const struct perf_branch_entry *branches, size_t count,
                            struct kp_buffer *text);

// The next branch, with the flags at `*text`, which is stepped over them. Past the end of the
// string, or at anything but a number, it has none.
struct perf_branch_entry kp_branch_flags_next(const char **text, uint64_t from, uint64_t to);
