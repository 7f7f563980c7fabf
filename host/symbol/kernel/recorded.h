// The module of a recording's kernel. For the loop thread only.
#pragma once

#include "symbol/kernel/region.h"
#include "symbol/notes.h"

struct kp_module *kp_recorded_kernel_new(struct kp_notes *notes);

// These tell the kernel of kp_modules_new_recorded what the recording says of it.
void kp_kernel_add_region(struct kp_module *module, const struct kp_kernel_region *given);
// A list of its symbols that lies beside the recording.
void kp_kernel_add_list(struct kp_module *module, const char *path);
