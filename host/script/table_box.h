// Tables as Lua sees them.
#pragma once

#include "script/binding.h"
#include "table/table.h"

// Pushes a Table, taking over a reference even if it raises.
void kp_lua_push_table(lua_State *L, struct kp_table *table);

// The Table at `index`, borrowed. Raises a usage error for anything else.
struct kp_table *kp_lua_check_table(lua_State *L, int index);

extern const struct kp_lua_class kp_lua_table_class;
