// Lua values that tables carry without looking into them, such as a metric's function.
#pragma once

#include "script/binding.h"
#include "table/field.h"

// A new reference that keeps the value at `index` alive; NULL for nil. The value must not refer to
// a Table that carries it, since the collector cannot see that cycle.
struct kp_attachment *kp_lua_attach(lua_State *L, int index);

// Pushes nil for NULL.
void kp_lua_push_attachment(lua_State *L, const struct kp_attachment *attachment);
