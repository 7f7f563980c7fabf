// Lua's view of the types of an ELF file: a kperf.native.Types, as lua/types/btf.lua describes it.
#pragma once

#include "script/binding.h"

struct kp_module;

// Pushes nil if the module, which may be NULL, has no DWARF. The view holds its own reference.
void kp_lua_push_types(lua_State *L, struct kp_module *module);
