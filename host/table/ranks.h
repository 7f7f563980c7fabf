// Puts the strings of a column in byte order.
#pragma once

#include "table/column.h"

// By id, the position in that order of each string that the column uses. `*count` is how many those
// are. The caller frees them.
uint32_t *kp_rank_strings(const struct kp_column *column, uint32_t *count);
