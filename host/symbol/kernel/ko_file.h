// The functions of a kernel module, from its .ko file. For host/symbol only.
#pragma once

#include "symbol/notes.h"

// A new listing whose offsets count from the start of the loaded module; empty if the file is not
// at hand. `recorded` is its path, or "[name]".
struct kp_module *kp_kernel_object_list(const struct kp_notes *notes, const char *recorded);

// "/lib/modules/6.1/snd-hda.ko.xz" is "[snd_hda]". The caller frees it.
char *kp_kernel_object_owner(const char *path);
