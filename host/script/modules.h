// The Lua modules that are part of the binary.
#pragma once

#include "base/embedded.h"

#include <lua.h>

// The files of lua/, by their path there; modules as bytecode.
extern const struct kp_embedded kp_lua_files[];

// Makes `require` find the bindings, luv, cjson and the embedded modules before any file.
void kp_lua_add_modules(lua_State *L);
