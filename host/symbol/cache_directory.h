// The directory of the symbol cache: finding it safely, and keeping it within its size.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A descriptor, or -1. Only root and we can have chosen what it is, and only we can use it. So a
// HOME that sudo has kept for another user gives none.
int kp_cache_directory_open(bool may_create);

// Removes files, the least recently modified first, until the rest take at most `bytes`.
void kp_cache_directory_trim(int directory, uint64_t bytes);
