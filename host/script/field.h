// The fields of BPF records and entries, as Lua describes them: a list of kperf.RingColumn.
#pragma once

#include "script/binding.h"
#include "sources/field.h"

// Reads the list `columns` of the request at `index`, which is not relative. The result and its
// strings last as long as the request, to whose list part this adds.
const struct kp_record_field *kp_lua_get_fields(lua_State *L, int index, size_t *count);

// Zeroed room that lasts while the table at `index` does.
void *kp_lua_new_list(lua_State *L, int index, size_t count, size_t size);

// Pushes the table `field` of the one at `index`, or an empty one. Returns its number of keys.
size_t kp_lua_push_subtable(lua_State *L, int index, const char *field);

// Unlike luaL_checkstring, it leaves a number as it is, and refuses it.
const char *kp_lua_check_text(lua_State *L, int index);
