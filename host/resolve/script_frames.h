// Finds the innermost frame of a runtime in a recording's call chain, where such frames are mapped
// as symbol/script_path.h says. A flat ranking needs no more of a stack. For stacks.c only.
#pragma once

#include "resolve/raw_stack.h"

struct kp_resolver;

// What it remembers between samples. Its ids are those of one store. Zeroed, it is empty.
struct kp_script_frames {
    struct kp_known_script *known; // made at first use

    // The mapping of native code that was met last.
    uint64_t code_version;
    uint64_t native_start;
    uint64_t native_end;
};

// The stack of that frame alone, or 0. `user` are addresses of the space that it is turned to.
uint32_t kp_find_script_frame(struct kp_resolver *resolver, struct kp_addresses user);

void kp_script_frames_free(struct kp_script_frames *frames);
