// Launched commands as userdata, for other bindings.
#pragma once

#include "script/binding.h"

// The launch at `index`, borrowed. Raises a usage error for anything else.
struct kp_launch *kp_lua_check_launch(lua_State *L, int index);
