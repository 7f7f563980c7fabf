// A perf.data as Lua sees it: one that is being read, and one that is being written.
#pragma once

#include "record/perfdata/file.h"
#include "record/perfdata/narrator.h"
#include "script/binding.h"

// These borrow the object at `index`, and raise a usage error for anything else.
struct kp_perfdata *kp_lua_check_perfdata(lua_State *L, int index);
