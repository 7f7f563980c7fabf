#include "script/modules.h"

#include "script/binding.h"

#include <luv/luv.h>

int luaopen_cjson(lua_State *L);

static const luaL_Reg NATIVE_MODULES[] = {
    {"luv", luaopen_luv},
    {"cjson", luaopen_cjson},
#define KP_BINDING(name) {"kperf.native." #name, kp_bind_##name},
#include "script/bindings.inc"
#undef KP_BINDING
    {0},
};

static int find_embedded(lua_State *L)
{
    static const char *const PATTERNS[] = {"%s.lua", "%s/init.lua"};
    const char *stem = luaL_gsub(L, luaL_checkstring(L, 1), ".", "/");
    for (size_t i = 0; i < KP_COUNT(PATTERNS); i++) {
        const struct kp_embedded *file =
            kp_embedded_find(kp_lua_files, lua_pushfstring(L, PATTERNS[i], stem));
        if (!file)
            continue;
        const char *chunk_name = lua_pushfstring(L, "@builtin/%s", file->name);
        if (luaL_loadbuffer(L, file->begin, (size_t)(file->end - file->begin), chunk_name))
            return lua_error(L);
        return 1;
    }
    return 0;
}

void kp_lua_add_modules(lua_State *L)
{
    lua_getglobal(L, "package");
    lua_getfield(L, -1, "preload");
    luaL_setfuncs(L, NATIVE_MODULES, 0);
    lua_pop(L, 1);

    kp_lua_push_function(L, "table", "insert");
    lua_getfield(L, -2, "loaders");
    lua_pushinteger(L, 2);
    lua_pushcfunction(L, find_embedded);
    lua_call(L, 3, 0);
    lua_pop(L, 1);
}
