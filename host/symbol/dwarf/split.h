// Split DWARF: the entries that a compiler left in .dwo files.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

// If `unit` is the skeleton of a split unit, compiled in `directory`, replaces it with the top
// entry of its .dwo file in `root`. False if that is missing or stale. `unit` must be of a
// kp_image.
bool kp_split_follow(Dwarf_Die *unit, const char *directory, int root);
