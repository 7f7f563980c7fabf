// Puts a process's Lua frames in the place of the native frames of its interpreter and its traces.
#pragma once

#include "runtime/functions.h"
#include "runtime/luajit/traces.h"
#include "runtime/runtime.h"

struct kp_luajit {
    struct luajit_process process;
    struct kp_lua_protos protos;
    struct kp_lua_traces traces;
    struct kp_script_functions functions;
    struct kp_script_functions c_functions;
    struct kp_map frames; // their offsets in those, by a hash of a call and its caller
    kp_lua_calls calls;   // of the stack at hand
};

// A kp_runtime's `splice`.
void kp_luajit_splice(void *state, const struct kp_runtime_stack *stack, kp_spliced_frames *out);
