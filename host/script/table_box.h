// Tables as Lua sees them.
#pragma once

#include "script/binding.h"
#include "table/table.h"

// Pushes a Table, taking over a reference even if it raises.
void kp_lua_push_table(lua_State *L, struct kp_table *table);

// The same for what a binding returns; raises `err` if `table` is NULL.
int kp_lua_return_table(lua_State *L, struct kp_table *table, const struct kp_error *err);

// The Table at `index`, borrowed. Raises a usage error for anything else.
struct kp_table *kp_lua_check_table(lua_State *L, int index);

extern const struct kp_lua_class kp_lua_table_class;

// For the bindings of tables themselves.

// A stored or derived column, borrowed. Raises if there is none.
struct kp_column *kp_lua_check_column(lua_State *L, struct kp_table *table, const char *name);

// These leave packed columns as they are.
struct kp_table *kp_lua_check_packed_table(lua_State *L, int index);
struct kp_column *kp_lua_check_packed_column(lua_State *L, struct kp_table *table,
                                             const char *name);

// Pushes a Table of one column, taking over a reference to that.
void kp_lua_push_column(lua_State *L, const char *name, struct kp_column *column);

// The length of the list at `index`, and its string at `position` from 0, which the list owns.
size_t kp_lua_check_list(lua_State *L, int index);
const char *kp_lua_text_at(lua_State *L, int index, size_t position);

// Adds the functions that read schemas and assemble Tables to the module on top of the stack.
void kp_lua_set_schema_functions(lua_State *L);

// What `row.stack` is.
struct kp_lua_stack {
    struct kp_dictionary *dictionary;
    uint32_t id;
    bool is_branches; // its frames come in pairs, so an address gives only one
};

extern const struct kp_lua_class kp_lua_stack_class;
