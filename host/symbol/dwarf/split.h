// Split DWARF: the entries that a compiler left in .dwo files, or in a package of them.
#pragma once

#include "symbol/elf/image.h"

#include <elfutils/libdw.h>
#include <stdbool.h>

// If `unit` is the skeleton of a split unit, compiled in `directory`, replaces it with that unit's
// top entry: from `package` (see package.h), which may be empty, else from its .dwo file in `root`.
// False if that is missing or stale. `unit` must be of a kp_image.
bool kp_split_follow(Dwarf_Die *unit, const struct kp_image *package, const char *directory,
                     int root);
