// The data of a report's page.
#include "formats/page_data.h"
#include "script/output_box.h"
#include "script/table_box.h"
#include "stack/call_tables.h"

static const struct kp_lua_class BLOB;

typedef KP_VEC(struct kp_page_column) column_list;

static void free_columns(column_list *columns)
{
    KP_VEC_EACH (packed, columns) {
        kp_buffer_free(&packed->values);
        kp_buffer_free(&packed->texts);
    }
    KP_VEC_FREE(columns);
}

// Sets a field to where the bytes start and end.
static void add_extent(lua_State *L, const char *field, struct kp_page_blob *blob,
                       const struct kp_buffer *bytes)
{
    lua_createtable(L, 2, 0);
    lua_pushnumber(L, (double)blob->size);
    lua_rawseti(L, -2, 1);
    kp_page_blob_add(blob, bytes->bytes, bytes->size);
    lua_pushnumber(L, (double)blob->size);
    lua_rawseti(L, -2, 2);
    lua_setfield(L, -2, field);
}

static int blob_pack(lua_State *L)
{
    struct kp_page_blob *blob = kp_lua_check_box(L, 1, &BLOB);
    struct kp_table *table = kp_lua_check_table(L, 2);
    luaL_checktype(L, 3, LUA_TTABLE);
    KP_CLEANUP(free_columns) column_list columns = {0};
    for (int i = 1; i <= (int)lua_objlen(L, 3); i++) {
        lua_rawgeti(L, 3, i);
        KP_VEC_PUSH(&columns, (struct kp_page_column){.column = kp_lua_check_column(
                                                          L, table, luaL_checkstring(L, -1))});
        lua_pop(L, 1);
    }
    kp_page_pack(columns.items, columns.count);
    lua_createtable(L, (int)columns.count, 0);
    KP_VEC_EACH (packed, &columns) {
        lua_createtable(L, 0, 3);
        kp_lua_set_text(L, "encoding", packed->encoding);
        add_extent(L, "values", blob, &packed->values);
        add_extent(L, "texts", blob, &packed->texts);
        lua_rawseti(L, -2, (int)(packed - columns.items) + 1);
    }
    return 1;
}

static int blob_write(lua_State *L)
{
    struct kp_page_blob *blob = kp_lua_check_box(L, 1, &BLOB);
    struct kp_string head;
    head.bytes = luaL_checklstring(L, 3, &head.size);
    kp_page_blob_write(blob, head, kp_lua_check_output(L, 2));
    return 0;
}

static void release(void *blob)
{
    kp_page_blob_free(blob);
    free(blob);
}

static const luaL_Reg methods[] = {{"pack", blob_pack}, {"write", blob_write}, {NULL, NULL}};
static const struct kp_lua_class BLOB = {"kperf.native.PageBlob", release, methods};

static int blob(lua_State *L)
{
    struct kp_page_blob **box = kp_lua_new_box(L, &BLOB);
    *box = KP_NEW(struct kp_page_blob);
    return 1;
}

// A page will ask for these next.
static void derive_columns(void *table)
{
    kp_table_find_packed(table, "line");
    kp_table_find_packed(table, "func");
}

static int calls(lua_State *L)
{
    struct kp_table *table = kp_lua_check_table(L, 1);
    struct kp_call_tree_options options = {.by_func = true,
                                           .by_module = true,
                                           .with_inlined = lua_toboolean(L, 2),
                                           .meanwhile = derive_columns,
                                           .context = table};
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
    static const luaL_Reg functions[] = {{"blob", blob}, {"calls", calls}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
