#include "script/table_box.h"
#include "script/types_box.h"
#include "stack/data_types.h"
#include "stack/sharing/sharing.h"
#include "symbol/module.h"

static void release_module(struct kp_module **module)
{
    kp_module_release(*module);
}

static int data_find_type(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    kp_type_id type = 0;
    KP_CLEANUP(release_module)
    struct kp_module *module = kp_table_find_data_type(table, luaL_checkstring(L, 2), &type);
    kp_lua_push_types(L, module);
    lua_pushnumber(L, (double)type);
    return 2;
}

static int data_sharing(lua_State *L)
{
    struct kp_sharing_options options = {
        .line_size = (uint32_t)kp_lua_get_number(L, 2, "line_size", 0),
        .window_ns = (int64_t)kp_lua_get_number(L, 2, "window", 0),
        .min_latency = (int64_t)kp_lua_get_number(L, 2, "min_latency", 0),
        .physical = kp_lua_get_boolean(L, 2, "physical"),
        .readonly = kp_lua_get_boolean(L, 2, "readonly"),
    };
    KP_AUTO_TABLE struct kp_table *rows = kp_table_sort_by(kp_lua_check_packed_table(L, 1), "time");
    struct kp_sharing sharing;
    struct kp_error err;
    if (!kp_sharing_find(&sharing, rows, &options, &err))
        return kp_lua_raise(L, &err);
    KP_AUTO_TABLE struct kp_table *uses = sharing.uses;
    kp_lua_push_table(L, sharing.lines);
    kp_lua_push_table(L, kp_table_retain(uses));
    lua_pushboolean(L, sharing.knows_sources);
    return 3;
}

int kp_bind_data(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"find_type", data_find_type}, {"sharing", data_sharing}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
