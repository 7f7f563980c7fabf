// A .dwp file, which packs the split units of a whole program (DWARF 5, section 7.3.5, and GNU's
// version 2 for DWARF 4). libdw reads none before 0.191, so a unit is cut out as the .dwo it was.
#pragma once

#include "symbol/elf/image.h"

// Copies what it needs of `file`. False if that is damaged.
bool kp_package_read(struct kp_image *package, const struct kp_binary *file);

// False if the package has no sound unit with that id.
bool kp_package_extract(const struct kp_image *package, uint64_t unit_id, struct kp_image *dwo);
