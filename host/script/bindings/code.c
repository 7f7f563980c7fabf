// The machine code around a Table's addresses.
#include "stack/code.h"

#include "script/table_box.h"

static int around(lua_State *L)
{
    KP_AUTO_COLUMN struct kp_column *positions = NULL;
    struct kp_error err;
    struct kp_table *code =
        kp_code_table(kp_lua_check_table(L, 1), luaL_optstring(L, 2, NULL), &positions, &err);
    if (!code)
        return kp_lua_raise(L, &err);
    kp_lua_push_table(L, code);
    kp_lua_push_column(L, "position", kp_column_retain(positions));
    return 2;
}

int kp_bind_code(lua_State *L)
{
    static const luaL_Reg functions[] = {{"around", around}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
