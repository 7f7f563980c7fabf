#include "script/binding.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// LuaJIT's type of cdata, which lua.h does not name.
enum {
    TYPE_CDATA = 10
};

void kp_lua_push_function(lua_State *L, const char *module, const char *name)
{
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    lua_getfield(L, -1, module);
    if (!lua_istable(L, -1)) {
        lua_pop(L, 1);
        lua_getglobal(L, "require");
        lua_pushstring(L, module);
        lua_call(L, 1, 1);
    }
    lua_getfield(L, -1, name);
    lua_replace(L, -3);
    lua_pop(L, 1);
}

int kp_lua_raise(lua_State *L, const struct kp_error *err)
{
    kp_lua_push_function(L, "kperf.errors", "new");
    lua_pushstring(L, kp_error_code_name(err->code));
    lua_pushstring(L, err->message);
    lua_pushstring(L, err->remedy[0] ? err->remedy : NULL);
    lua_call(L, 3, 1);
    return lua_error(L);
}

static int collect_box(lua_State *L)
{
    kp_lua_close_box(L, 1, lua_touserdata(L, lua_upvalueindex(1)));
    return 0;
}

void kp_lua_push_metatable(lua_State *L, const struct kp_lua_class *class)
{
    if (!luaL_newmetatable(L, class->name))
        return;
    lua_pushlightuserdata(L, (void *)class);
    lua_pushcclosure(L, collect_box, 1);
    lua_setfield(L, -2, "__gc");
    lua_newtable(L);
    if (class->methods)
        luaL_setfuncs(L, class->methods, 0);
    lua_setfield(L, -2, "__index");
}

void *kp_lua_new_box(lua_State *L, const struct kp_lua_class *class)
{
    void **box = lua_newuserdata(L, sizeof(void *));
    *box = NULL;
    kp_lua_push_metatable(L, class);
    lua_setmetatable(L, -2);
    return box;
}

static void **box_at(lua_State *L, int index, const struct kp_lua_class *class)
{
    void **box = luaL_testudata(L, index, class->name);
    if (!box) {
        struct kp_error err;
        kp_fail(&err, KP_ERROR_USAGE, "expected a %s, got %s", class->name,
                luaL_typename(L, index));
        if (index == 1)
            kp_error_advise(&err, "call a method with a colon, as in x:method()");
        kp_lua_raise(L, &err);
        __builtin_unreachable();
    }
    return box;
}

void *kp_lua_check_box(lua_State *L, int index, const struct kp_lua_class *class)
{
    void *object = *box_at(L, index, class);
    if (!object) {
        struct kp_error err;
        kp_fail(&err, KP_ERROR_USAGE, "this %s is closed", class->name);
        kp_error_advise(&err, "open a new one");
        kp_lua_raise(L, &err);
        __builtin_unreachable();
    }
    return object;
}

void kp_lua_close_box(lua_State *L, int index, const struct kp_lua_class *class)
{
    void **box = box_at(L, index, class);
    void *object = *box;
    *box = NULL;
    if (object)
        class->release(object);
}

void kp_lua_account(lua_State *L, size_t bytes)
{
    // LUA_GCSTEP does the work due for that many KiB of allocation, but it also ends the pause
    // between two cycles, so small amounts are saved up.
    static size_t owed;
    owed += bytes;
    if (owed < (size_t)1 << 20)
        return;
    int kib = (int)KP_MIN(owed >> 10, INT_MAX >> 11);
    owed = 0;
    lua_gc(L, LUA_GCSTEP, kib);
}

void kp_lua_push_address(lua_State *L, uint64_t address)
{
    kp_lua_push_function(L, "kperf.internal.address", "from_halves");
    lua_pushnumber(L, (double)(address >> 32));
    lua_pushnumber(L, (double)(uint32_t)address);
    lua_call(L, 2, 1);
}

bool kp_lua_to_address(lua_State *L, int index, uint64_t *address)
{
    if (lua_type(L, index) == LUA_TNUMBER) {
        double number = lua_tonumber(L, index);
        bool exact = number >= 0 && number <= 0x1p53 && number == floor(number);
        if (exact)
            *address = (uint64_t)number;
        return exact;
    }
    if (lua_type(L, index) != TYPE_CDATA)
        return false;

    lua_pushvalue(L, index);
    kp_lua_push_function(L, "kperf.internal.address", "is_64_bit");
    lua_insert(L, -2);
    lua_call(L, 1, 1);
    bool is_64_bit = lua_toboolean(L, -1);
    lua_pop(L, 1);
    if (is_64_bit)
        memcpy(address, lua_topointer(L, index), sizeof(*address));
    return is_64_bit;
}

void kp_lua_append(lua_State *L)
{
    lua_rawseti(L, -2, (int)lua_objlen(L, -2) + 1);
}

void kp_lua_set_number(lua_State *L, const char *field, double value)
{
    lua_pushnumber(L, value);
    lua_setfield(L, -2, field);
}

void kp_lua_set_stat(const char *field, double value, void *L)
{
    kp_lua_set_number(L, field, value);
}

void kp_lua_set_boolean(lua_State *L, const char *field, bool value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, field);
}

void kp_lua_set_text(lua_State *L, const char *field, const char *text)
{
    lua_pushstring(L, text);
    lua_setfield(L, -2, field);
}

double kp_lua_get_number(lua_State *L, int index, const char *field, double absent)
{
    lua_getfield(L, index, field);
    double value = lua_isnumber(L, -1) ? lua_tonumber(L, -1) : absent;
    lua_pop(L, 1);
    return value;
}

bool kp_lua_get_boolean(lua_State *L, int index, const char *field)
{
    lua_getfield(L, index, field);
    bool value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}

const char *kp_lua_get_text(lua_State *L, int index, const char *field)
{
    lua_getfield(L, index, field);
    const char *text = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    lua_pop(L, 1);
    return text;
}
