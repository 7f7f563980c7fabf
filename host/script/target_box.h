// Targets as userdata, for the bindings that open sources on them.
#pragma once

#include "process/target.h"
#include "script/binding.h"

// Borrowed. Lua gets the userdata from a target's state, as `target.native`.
struct kp_target *kp_lua_check_target(lua_State *L, int index);

// The same, with its CPUs brought up to date for opening perf events on them.
struct kp_target *kp_lua_check_target_of_events(lua_State *L, int index);
