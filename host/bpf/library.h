// The functions of bpf/library.bpf.c, for generated programs to append and call as subprograms.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Appends the instructions of one, which need no relocation, to `code`.
bool kp_bpf_library_function(const char *name, struct kp_buffer *code, struct kp_error *err);
