// Looking into Tables, and choosing their rows.
#include "script/table_box.h"
#include "table/nodes.h"
#include "table/packed.h"

static int metatable(lua_State *L)
{
    kp_lua_push_metatable(L, &kp_lua_table_class);
    return 1;
}

static int size(lua_State *L)
{
    lua_pushnumber(L, (double)kp_lua_check_packed_table(L, 1)->rows);
    return 1;
}

static void append_text(lua_State *L, int list, const char *text)
{
    lua_pushstring(L, text);
    lua_rawseti(L, list, (int)lua_objlen(L, list) + 1);
}

static int names(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_packed_table(L, 1);
    lua_settop(L, 1);
    lua_newtable(L);
    lua_newtable(L);
    KP_VEC_EACH (field, &table->fields) {
        append_text(L, 2, field->name);
        for (const char *const *name = kp_field_derived_names(field); *name; name++)
            append_text(L, 3, *name);
    }
    if (kp_nodes_source(table))
        append_text(L, 3, "node");
    return 2;
}

static const struct kp_column *column_argument(lua_State *L)
{
    return kp_lua_check_column(L, kp_lua_check_packed_table(L, 1), luaL_checkstring(L, 2));
}

static struct kp_column *packed_column_argument(lua_State *L)
{
    return kp_lua_check_packed_column(L, kp_lua_check_packed_table(L, 1), luaL_checkstring(L, 2));
}

static int describe(lua_State *L)
{
    const struct kp_column *column = packed_column_argument(L);
    lua_newtable(L);
    kp_lua_set_text(L, "type", kp_type_name(column->type));
    kp_lua_set_text(L, "unit", column->unit[0] ? column->unit : NULL);
    kp_lua_set_text(L, "address",
                    column->address == KP_ADDRESS_CODE   ? "code"
                    : column->address == KP_ADDRESS_DATA ? "data"
                                                         : NULL);
    return 1;
}

static int arrays(lua_State *L)
{
    const struct kp_column *column = column_argument(L);
    lua_pushlightuserdata(L, column->values);
    if (column->missing)
        lua_pushlightuserdata(L, column->missing);
    return column->missing ? 2 : 1;
}

static int has_values(lua_State *L)
{
    const struct kp_column *column = packed_column_argument(L);
    lua_pushboolean(L, column->packing.values ? kp_coded_has_values(column)
                                              : kp_column_has_values(column_argument(L)));
    return 1;
}

static int text(lua_State *L)
{
    const struct kp_column *column = column_argument(L);
    size_t row = (size_t)luaL_checkinteger(L, 3) - 1;
    luaL_argcheck(L, column->strings && row < column->count, 3, "no text there");
    struct kp_string string = kp_column_text(column, row);
    lua_pushlstring(L, string.bytes, string.size);
    return 1;
}

static int numbers(lua_State *L)
{
    const struct kp_column *column;
    if (lua_isnoneornil(L, 3)) {
        column = column_argument(L);
    } else {
        const struct kp_field *input =
            kp_fields_find(&kp_lua_check_packed_table(L, 1)->hidden, luaL_checkstring(L, 3),
                           luaL_checkstring(L, 2));
        luaL_argcheck(L, input, 2, "no input of that metric");
        column = kp_column_unpack(input->column);
    }
    lua_createtable(L, (int)column->count, 0);
    for (size_t row = 0; row < column->count; row++) {
        lua_pushnumber(L, kp_column_number(column, row));
        lua_rawseti(L, -2, (int)row + 1);
    }
    return 1;
}

static int stats(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_packed_table(L, 1);
    lua_newtable(L);
    KP_VEC_EACH (stat, &table->stats) {
        if (stat->text)
            kp_lua_set_text(L, stat->name, stat->text);
        else
            kp_lua_set_number(L, stat->name, stat->number);
    }
    lua_pushnumber(L, (double)(kp_table_bytes(table) + kp_table_shared_bytes(table)));
    return 2;
}

static int slice(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_packed_table(L, 1);
    size_t skipped = (size_t)luaL_checkinteger(L, 2), count = (size_t)luaL_checkinteger(L, 3);
    skipped = KP_MIN(skipped, table->rows);
    kp_lua_push_table(L, kp_table_slice(table, skipped, KP_MIN(count, table->rows - skipped)));
    return 1;
}

static int gather(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_packed_table(L, 1);
    size_t count = kp_lua_check_list(L, 2);
    KP_AUTO_FREE uint32_t *rows = kp_alloc(count + 1, sizeof(*rows));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (int)i + 1);
        size_t row = (size_t)lua_tointeger(L, -1) - 1;
        rows[i] = row < table->rows ? (uint32_t)row : KP_NO_ROW;
        lua_pop(L, 1);
    }
    kp_lua_push_table(L, kp_table_gather(table, rows, count));
    return 1;
}

static int concat(lua_State *L)
{
    size_t count = kp_lua_check_list(L, 1);
    KP_AUTO_FREE struct kp_table **tables = kp_alloc(count + 1, sizeof(struct kp_table *));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 1, (int)i + 1);
        tables[i] = kp_lua_check_packed_table(L, -1);
        lua_pop(L, 1);
    }
    struct kp_error err;
    struct kp_table *table = kp_table_concat(tables, count, &err);
    if (!table)
        return kp_lua_raise(L, &err);
    kp_lua_push_table(L, table);
    return 1;
}

int kp_bind_table(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"metatable", metatable},
        {"size", size},
        {"names", names},
        {"describe", describe},
        {"arrays", arrays},
        {"has_values", has_values},
        {"text", text},
        {"stats", stats},
        {"slice", slice},
        {"gather", gather},
        {"concat", concat},
        {"numbers", numbers},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    kp_lua_set_schema_functions(L);
    return 1;
}
