// The data of a report's page.
#include "formats/page_data.h"
#include "script/table_box.h"
#include "stack/call_walk.h"

static void push_buffer(lua_State *L, const struct kp_buffer *buffer)
{
    lua_pushlstring(L, buffer->size ? buffer->bytes : "", buffer->size);
}

typedef KP_VEC(struct kp_page_column) column_list;

static void free_columns(column_list *columns)
{
    KP_VEC_EACH (packed, columns) {
        kp_buffer_free(&packed->values);
        kp_buffer_free(&packed->texts);
    }
    KP_VEC_FREE(columns);
}

static int pack(lua_State *L)
{
    struct kp_table *table = kp_lua_check_table(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    KP_CLEANUP(free_columns) column_list columns = {0};
    for (int i = 1; i <= (int)lua_objlen(L, 2); i++) {
        lua_rawgeti(L, 2, i);
        KP_VEC_PUSH(&columns, (struct kp_page_column){.column = kp_lua_check_column(
                                                          L, table, luaL_checkstring(L, -1))});
        lua_pop(L, 1);
    }
    kp_page_pack(columns.items, columns.count);
    lua_createtable(L, (int)columns.count, 0);
    KP_VEC_EACH (packed, &columns) {
        lua_createtable(L, 0, 3);
        kp_lua_set_text(L, "encoding", packed->encoding);
        push_buffer(L, &packed->values);
        lua_setfield(L, -2, "values");
        push_buffer(L, &packed->texts);
        lua_setfield(L, -2, "texts");
        lua_rawseti(L, -2, (int)(packed - columns.items) + 1);
    }
    return 1;
}

static int embed(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    kp_page_embed(&text, bytes, size);
    push_buffer(L, &text);
    return 1;
}

static int calls(lua_State *L)
{
    struct kp_table *table = kp_lua_check_table(L, 1);
    struct kp_call_tree_options options = {
        .by_func = true, .by_module = true, .with_inlined = lua_toboolean(L, 2)};
    KP_AUTO_CALL_TREE struct kp_call_tree tree = {0};
    struct kp_error err;
    if (!kp_call_tree_build(&tree, table, options, &err))
        return kp_lua_raise(L, &err);
    struct kp_column *of_rows;
    kp_lua_push_table(L, kp_call_tree_shape(&tree, &of_rows));
    kp_lua_push_column(L, "call", of_rows);
    return 2;
}

int kp_bind_page(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"pack", pack}, {"embed", embed}, {"calls", calls}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
