// Sorting and selecting 64-bit words by their digits, from the most significant.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Words that differ only in their `ignored` lowest bits must be in order already. `spare` has room
// for as many. Only the first `limit` are sure to be in their places, and with them all that tie
// with one of those in their other bits.
void kp_radix_sort(uint64_t *words, uint64_t *spare, size_t count, unsigned ignored, size_t limit);

// The word that would be at `position` if they were sorted. It overwrites them.
uint64_t kp_radix_select(uint64_t *words, size_t count, size_t position);
