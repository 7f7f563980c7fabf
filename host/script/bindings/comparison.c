// The steps of kperf.diff that go over all keys.
#include "table/comparison.h"

#include "formats/formats.h"
#include "script/table_box.h"

// The name at `index` is that of a column of the Table at 1.
static const struct kp_column *column_at(lua_State *L, int index)
{
    return kp_lua_check_column(L, kp_lua_check_packed_table(L, 1), luaL_checkstring(L, index));
}

static int squares(lua_State *L)
{
    const struct kp_column *spreads = lua_isnoneornil(L, 4) ? NULL : column_at(L, 4);
    kp_lua_push_column(L, "squares", kp_sums_of_squares(column_at(L, 2), column_at(L, 3), spreads));
    return 1;
}

static int compare(lua_State *L)
{
    const struct kp_comparison_side sides[] = {{column_at(L, 2), column_at(L, 3)},
                                               {column_at(L, 4), column_at(L, 5)}};
    kp_lua_push_table(L, kp_compare_shares(sides, luaL_checknumber(L, 6)));
    return 1;
}

static int plain(lua_State *L)
{
    const struct kp_column *column = column_at(L, 2);
    bool is_stack = column->type == KP_TYPE_STACK;
    luaL_argcheck(L, is_stack || column->type == KP_TYPE_ADDRESS, 2,
                  "no stacks or addresses there");
    struct kp_column *values =
        is_stack ? kp_fold_column(column) : kp_column_new(column->type, NULL);
    for (size_t row = 0; !is_stack && row < column->count; row++) {
        if (kp_column_is_missing(column, row))
            kp_column_push_missing(values);
        else
            kp_column_push_uint64(values, column->uint64s[row]);
    }
    kp_lua_push_column(L, lua_tostring(L, 2), values);
    return 1;
}

int kp_bind_comparison(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"squares", squares}, {"compare", compare}, {"plain", plain}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
