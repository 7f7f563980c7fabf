#include "script/table_box.h"

#include "table/packed.h"

static void release(void *table)
{
    kp_table_release(table);
}

const struct kp_lua_class kp_lua_table_class = {"kperf.Table", release, NULL};

void kp_lua_push_table(lua_State *L, struct kp_table *table)
{
    KP_AUTO_TABLE struct kp_table *held = table;
    // Loading this module gives Tables their methods.
    kp_lua_push_function(L, "kperf.internal.table", "from_rows");
    lua_pop(L, 1);
    struct kp_table **box = kp_lua_new_box(L, &kp_lua_table_class);
    *box = kp_table_retain(held);
    // Its environment holds what the Lua side keeps about it.
    lua_newtable(L);
    lua_setfenv(L, -2);
    // A generation of stacks or strings is shared by many small tables, so each answers for a part.
    size_t bytes = kp_table_bytes(held);
    kp_lua_account(L, bytes + KP_MIN(kp_table_shared_bytes(held), 16 * bytes));
}

struct kp_table *kp_lua_check_packed_table(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &kp_lua_table_class);
}

struct kp_table *kp_lua_check_table(lua_State *L, int index)
{
    struct kp_table *table = kp_lua_check_packed_table(L, index);
    kp_table_unpack(table);
    return table;
}

struct kp_column *kp_lua_check_packed_column(lua_State *L, struct kp_table *table, const char *name)
{
    size_t derived = table->derived.count;
    struct kp_column *column = name ? kp_table_find_packed(table, name) : NULL;
    if (!column) {
        struct kp_error err;
        kp_fail(&err, KP_ERROR_USAGE, "unknown column \"%s\"", name ? name : "");
        kp_lua_raise(L, &err);
        __builtin_unreachable();
    }
    if (table->derived.count > derived)
        kp_lua_account(L, kp_column_bytes(column));
    return column;
}

struct kp_column *kp_lua_check_column(lua_State *L, struct kp_table *table, const char *name)
{
    struct kp_column *column = kp_lua_check_packed_column(L, table, name);
    if (kp_column_is_packed(column))
        kp_lua_account(L, kp_column_bytes(kp_column_unpack(column)));
    return column;
}

void kp_lua_push_column(lua_State *L, const char *name, struct kp_column *column)
{
    struct kp_table *table = kp_table_new();
    kp_table_add(table, name, column);
    kp_lua_push_table(L, table);
}

const char *kp_lua_text_at(lua_State *L, int index, size_t position)
{
    lua_rawgeti(L, index, (int)position + 1);
    luaL_checktype(L, -1, LUA_TSTRING);
    const char *text = lua_tostring(L, -1);
    lua_pop(L, 1);
    return text;
}

size_t kp_lua_check_list(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TTABLE);
    return lua_objlen(L, index);
}
