// Questions about blocks of memory. Lua has checked the Tables' columns.
#include "table/lifetimes.h"
#include "script/table_box.h"

static void add_gathered(struct kp_table *to, const char *name, struct kp_table *blocks,
                         const char *from, const uint32_t *rows)
{
    const struct kp_column *column = kp_table_find(blocks, from);
    if (column)
        kp_table_add(to, name, kp_column_gather(column, rows, to->rows));
}

static int allocated_by(lua_State *L)
{
    struct kp_table *accesses = kp_lua_check_packed_table(L, 1), *blocks = kp_lua_check_table(L, 2);
    const struct kp_column *addresses = kp_table_find(accesses, "addr");
    kp_table_find(accesses, "time");
    kp_table_find(accesses, "pid");
    KP_AUTO_FREE uint32_t *rows = kp_blocks_holding(blocks, accesses);

    struct kp_table *joined = kp_table_copy(accesses);
    add_gathered(joined, "alloc_func", blocks, "func", rows);
    add_gathered(joined, "alloc_stack", blocks, "stack", rows);
    add_gathered(joined, "alloc_size", blocks, "size", rows);
    kp_table_add(joined, "alloc_offset", kp_blocks_offsets(blocks, addresses, rows));
    kp_lua_push_table(L, joined);
    return 1;
}

static int live_at(lua_State *L)
{
    size_t count = kp_lua_check_list(L, 2);
    KP_AUTO_FREE double *times = kp_alloc(count + 1, sizeof(*times));
    for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 2, (int)i + 1);
        times[i] = luaL_checknumber(L, -1);
    }
    kp_lua_push_table(L, kp_blocks_live_at(kp_lua_check_table(L, 1), times, count));
    return 1;
}

static int peak(lua_State *L)
{
    double time = kp_blocks_peak(kp_lua_check_table(L, 1));
    lua_pushnumber(L, time);
    return !__builtin_isnan(time);
}

int kp_bind_lifetimes(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"allocated_by", allocated_by}, {"live_at", live_at}, {"peak", peak}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
