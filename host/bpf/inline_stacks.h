// The baseline (baseline.h) has no takers: each of its programs holds the code that sends a dump.
// For the loop thread only.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct bpf_object;

// Readies an object that includes take_stack.h for loading by libbpf. The walker must have been
// joined if it is to take stacks.
void kp_inline_stacks_configure(struct bpf_object *object, bool takes_stacks);

// Appends the instructions of `send_stack` in bpf/library_stack.bpf.c, and of what it calls.
bool kp_inline_stacks_function(struct kp_buffer *code, struct kp_error *err);

// Lets go of what that has loaded, before the walker's maps go.
void kp_inline_stacks_forget(void);
