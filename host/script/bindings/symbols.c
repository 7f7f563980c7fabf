#include "process/lookup_table.h"
#include "script/table_box.h"
#include "script/types_box.h"

static void release(void *lookup)
{
    kp_lookup_free(lookup);
}

static const struct kp_lua_class LOOKUP = {.name = "symbol table", .release = release};

// An estimate: indexes are built later, and a large library's are far larger.
#define TYPICAL_BYTES (1 << 20)

static int symbols_open(lua_State *L)
{
    const char *path = kp_lua_get_text(L, 1, "path"), *directory = kp_lua_get_text(L, 1, "symbols");
    pid_t pid = (pid_t)kp_lua_get_number(L, 1, "pid", 0);
    struct kp_lookup **box = kp_lua_new_box(L, &LOOKUP);
    struct kp_error err;
    *box = path ? kp_lookup_file(path, directory, &err) : kp_lookup_process(pid, directory, &err);
    if (!*box)
        return kp_lua_raise(L, &err);
    kp_lua_account(L, TYPICAL_BYTES);
    return 1;
}

static int symbols_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &LOOKUP);
    return 0;
}

static uint64_t check_address(lua_State *L, int index)
{
    uint64_t address = 0;
    luaL_argcheck(L, kp_lua_to_address(L, index, &address), index, "not an address");
    return address;
}

static int symbols_resolve(lua_State *L)
{
    struct kp_lookup *lookup = kp_lua_check_box(L, 1, &LOOKUP);
    uint64_t address = check_address(L, 2), offset, vaddr;
    bool demangle = lua_toboolean(L, 3);
    struct kp_module *module = kp_lookup_module(lookup, address, &offset);
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    int count = module ? (int)kp_module_frames(module, offset, frames) : 0;
    if (count == 0 || (!frames[0].func && !frames[0].file) ||
        !kp_module_vaddr(module, offset, &vaddr))
        return 0;

    // Lua makes a table from a constructor several times faster than C can fill one.
    luaL_checktype(L, 4, LUA_TTABLE);
    for (int i = 0; i < count; i++) {
        lua_pushstring(L, demangle ? frames[i].func : frames[i].symbol);
        lua_rawseti(L, 4, 3 * i + 1);
        lua_pushstring(L, frames[i].file);
        lua_rawseti(L, 4, 3 * i + 2);
        lua_pushnumber(L, frames[i].line);
        lua_rawseti(L, 4, 3 * i + 3);
    }
    lua_pushnumber(L, count);
    lua_pushstring(L, kp_module_name(module, offset));
    lua_pushboolean(L, kp_lookup_is_kernel(lookup, address));
    if (vaddr == address)
        return 3;
    kp_lua_push_address(L, vaddr);
    return 4;
}

static int symbols_frames(lua_State *L)
{
    struct kp_lookup *lookup = kp_lua_check_box(L, 1, &LOOKUP);
    size_t count = kp_lua_check_list(L, 2);
    KP_AUTO_FREE uint64_t *addresses = kp_alloc(count, sizeof(*addresses));
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 2, (int)i + 1);
        addresses[i] = check_address(L, lua_gettop(L));
    }
    kp_lua_push_table(L, kp_lookup_frames(lookup, addresses, count, lua_toboolean(L, 3)));
    return 1;
}

static int symbols_func(lua_State *L)
{
    struct kp_lookup *lookup = kp_lua_check_box(L, 1, &LOOKUP);
    uint64_t offset;
    struct kp_module *module = kp_lookup_module(lookup, check_address(L, 2), &offset);
    lua_pushstring(L, module ? kp_module_function(module, offset) : NULL);
    return 1;
}

static int symbols_data_symbol(lua_State *L)
{
    struct kp_lookup *lookup = kp_lua_check_box(L, 1, &LOOKUP);
    uint64_t offset, within = 0;
    struct kp_module *module = kp_lookup_module(lookup, check_address(L, 2), &offset);
    const char *name = module ? kp_module_data_symbol(module, offset, &within) : NULL;
    lua_pushstring(L, name);
    if (name)
        lua_pushnumber(L, (double)within);
    return name ? 2 : 1;
}

static int symbols_address(lua_State *L)
{
    struct kp_lookup *lookup = kp_lua_check_box(L, 1, &LOOKUP);
    uint64_t address;
    if (kp_lookup_address(lookup, luaL_checkstring(L, 2), &address))
        kp_lua_push_address(L, address);
    else
        lua_pushnil(L);
    return 1;
}

static int symbols_types(lua_State *L)
{
    struct kp_lookup *lookup = kp_lua_check_box(L, 1, &LOOKUP);
    struct kp_module *module = kp_lookup_nth_module(lookup, (size_t)luaL_checkinteger(L, 2) - 1);
    lua_pushboolean(L, module != NULL);
    kp_lua_push_types(L, module);
    return 2;
}

int kp_bind_symbols(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"open", symbols_open},
        {"close", symbols_close},
        {"resolve", symbols_resolve},
        {"frames", symbols_frames},
        {"func", symbols_func},
        {"data_symbol", symbols_data_symbol},
        {"address", symbols_address},
        {"types", symbols_types},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}
