// Sources as userdata, for the bindings that open them. Lua knows one as a kperf.Driver.
#pragma once

#include "collect/source.h"
#include "script/binding.h"

// As kp_lua_new_box: push the box, then put the opened source in it.
struct kp_source **kp_lua_new_source(lua_State *L);

// Takes the source at `index` out of its box, which is then closed.
struct kp_source *kp_lua_take_source(lua_State *L, int index);
