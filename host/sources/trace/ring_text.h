// Spells out what BPF programs send in brief.
#pragma once

#include "base/buffer.h"

// Such as "ENOENT", also for the kernel's own, which a tracer can see; NULL if it has no name.
const char *kp_errno_name(int errnum);

// Appends the path that bpf/path.h wrote as these `size` bytes, which are not none.
void kp_path_spell(const char *bytes, size_t size, struct kp_buffer *path);
