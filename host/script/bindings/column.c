// Making a column of Lua values, or from other columns.
#include "script/table_box.h"
#include "table/arithmetic.h"

#include <math.h>

enum {
    NAME = 1,
    VALUES,
    COUNT,
    TYPE
};

static void push_stack(lua_State *L, struct kp_column *column)
{
    const struct kp_lua_stack *stack = kp_lua_check_box(L, -1, &kp_lua_stack_class);
    const struct kp_dictionary_kind *kind = stack->dictionary->kind;
    if (!column->dictionary)
        column->dictionary = kind->create();
    kp_column_push_id(column, kind->import_stack(column->dictionary, stack->dictionary, stack->id));
}

static void push_integer(lua_State *L, struct kp_column *column)
{
    uint64_t value = 0;
    if (lua_type(L, -1) == LUA_TNUMBER && fabs(lua_tonumber(L, -1)) < 0x1p63)
        value = (uint64_t)(int64_t)lua_tonumber(L, -1);
    else if (!kp_lua_to_address(L, -1, &value))
        luaL_argerror(L, VALUES, "not an integer");
    kp_column_push_uint64(column, value);
}

static void push_value(lua_State *L, struct kp_column *column)
{
    size_t size;
    const char *text;
    switch (column->type) {
    case KP_TYPE_BOOL:
        kp_column_push_bool(column, lua_toboolean(L, -1));
        break;
    case KP_TYPE_DOUBLE:
        kp_column_push_double(column, lua_tonumber(L, -1));
        break;
    case KP_TYPE_TEXT:
        text = luaL_checklstring(L, -1, &size);
        kp_column_push_text(column, text, size);
        break;
    case KP_TYPE_STACK:
        push_stack(L, column);
        break;
    default:
        push_integer(L, column);
    }
}

static int build(lua_State *L)
{
    static const char *const names[] = {"boolean", "int64", "double", "address",
                                        "text",    "stack", NULL};
    static const enum kp_type types[] = {KP_TYPE_BOOL,    KP_TYPE_INT64, KP_TYPE_DOUBLE,
                                         KP_TYPE_ADDRESS, KP_TYPE_TEXT,  KP_TYPE_STACK};
    const char *name = luaL_checkstring(L, NAME);
    luaL_checktype(L, VALUES, LUA_TTABLE);
    int count = luaL_checkint(L, COUNT);
    enum kp_type type = types[luaL_checkoption(L, TYPE, NULL, names)];
    KP_AUTO_COLUMN struct kp_column *column =
        type == KP_TYPE_TEXT ? kp_column_new_text(NULL) : kp_column_new(type, NULL);
    for (int row = 0; row < count; row++) {
        lua_rawgeti(L, VALUES, row + 1);
        if (lua_isnil(L, -1))
            kp_column_push_missing(column);
        else
            push_value(L, column);
        lua_pop(L, 1);
    }
    luaL_argcheck(L, type != KP_TYPE_STACK || column->dictionary, VALUES, "no stack among them");
    kp_column_trim(column);
    kp_lua_push_column(L, name, kp_column_retain(column));
    return 1;
}

// The name at `index` is that of a column of the Table at 2.
static const struct kp_column *column_at(lua_State *L, int index)
{
    return kp_lua_check_column(L, kp_lua_check_packed_table(L, 2), luaL_checkstring(L, index));
}

static int push_result(lua_State *L, struct kp_column *column)
{
    kp_lua_push_column(L, lua_tostring(L, NAME), column);
    return 1;
}

static int repeated(lua_State *L)
{
    const struct kp_column *column = column_at(L, NAME);
    size_t count = (size_t)luaL_checkinteger(L, 3);
    luaL_argcheck(L, column->count == 1, 2, "not one row");
    KP_AUTO_FREE uint32_t *rows = kp_alloc(count, sizeof(*rows));
    return push_result(L, kp_column_gather(column, rows, count));
}

static int plus(lua_State *L)
{
    luaL_checkstring(L, NAME);
    return push_result(L, kp_column_plus(column_at(L, 3), column_at(L, 4)));
}

static int log_buckets(lua_State *L)
{
    luaL_checkstring(L, NAME);
    return push_result(L, kp_column_log_buckets(column_at(L, 3), luaL_checknumber(L, 4)));
}

int kp_bind_column(lua_State *L)
{
    static const luaL_Reg functions[] = {{"build", build},
                                         {"repeated", repeated},
                                         {"plus", plus},
                                         {"log_buckets", log_buckets},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
