// A file being written, as Lua sees it.
#pragma once

#include "formats/output.h"
#include "script/binding.h"

// The file at `index`, borrowed. Raises a usage error for anything else.
struct kp_output *kp_lua_check_output(lua_State *L, int index);
