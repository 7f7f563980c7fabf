// What every file in bindings/ builds on. A binding converts arguments and results, and decides
// nothing. Any of these may raise a Lua error, so hold resources in a box or under KP_CLEANUP.
#pragma once

#include "base/error.h"

#include <lauxlib.h>
#include <lua.h>
#include <stdint.h>

// bindings/NAME.c defines kp_bind_NAME, which pushes the module kperf.native.NAME.
#define KP_BINDING(name) int kp_bind_##name(lua_State *L);
#include "script/bindings.inc"
#undef KP_BINDING

// Raises `err` as a kperf.Error. Does not return; the type suits `return kp_lua_raise(...)`.
int kp_lua_raise(lua_State *L, const struct kp_error *err);

// A kind of userdata that owns one C object.
struct kp_lua_class {
    const char *name; // as users see it, and its metatable's key in the registry
    void (*release)(void *object);
    const luaL_Reg *methods; // may be NULL
};

// Pushes the metatable of `class`, making it on first use. Its __index holds the methods.
void kp_lua_push_metatable(lua_State *L, const struct kp_lua_class *class);

// Pushes a userdata and returns the place for its object, which is NULL until set. Make the box
// before the object: allocating it can raise, which would strand the object.
void *kp_lua_new_box(lua_State *L, const struct kp_lua_class *class);

// The object at `index`. Raises a usage error if it is of another class, or closed.
void *kp_lua_check_box(lua_State *L, int index, const struct kp_lua_class *class);

// Releases the object at `index` now, unless it is closed already.
void kp_lua_close_box(lua_State *L, int index, const struct kp_lua_class *class);

// Tells Lua's collector that a new box keeps `bytes` of C memory alive.
void kp_lua_account(lua_State *L, size_t bytes);

// An address is a uint64_t cdata. As an argument it may also be a whole number below 2^53.
void kp_lua_push_address(lua_State *L, uint64_t address);
bool kp_lua_to_address(lua_State *L, int index, uint64_t *address);

// Pops a value onto the end of the list below it.
void kp_lua_append(lua_State *L);

// These set a field of the table on top of the stack. A NULL text leaves it nil.
void kp_lua_set_number(lua_State *L, const char *field, double value);
void kp_lua_set_boolean(lua_State *L, const char *field, bool value);
void kp_lua_set_text(lua_State *L, const char *field, const char *text);
// The same as a kp_stat_visitor, whose context is the Lua state.
void kp_lua_set_stat(const char *field, double value, void *L);

// These read a field of the table at `index`, which Lua has checked. The table owns the text.
double kp_lua_get_number(lua_State *L, int index, const char *field, double absent);
bool kp_lua_get_boolean(lua_State *L, int index, const char *field);
const char *kp_lua_get_text(lua_State *L, int index, const char *field);

// Pushes the function `name` of `module`.
void kp_lua_push_function(lua_State *L, const char *module, const char *name);
