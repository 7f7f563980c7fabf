#include "script/field.h"

void *kp_lua_new_list(lua_State *L, int index, size_t count, size_t size)
{
    void *list = memset(lua_newuserdata(L, count * size), 0, count * size);
    lua_rawseti(L, index, (int)lua_objlen(L, index) + 1);
    return list;
}

size_t kp_lua_push_subtable(lua_State *L, int index, const char *field)
{
    lua_getfield(L, index, field);
    if (!lua_istable(L, -1)) {
        lua_pop(L, 1);
        lua_newtable(L);
    }
    size_t count = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    return count;
}

const char *kp_lua_check_text(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TSTRING);
    return lua_tostring(L, index);
}

// Of the column on top of the stack.
static struct kp_record_field get_field(lua_State *L, int request)
{
    static const char *const TYPES[] = {
        [KP_FIELD_SIGNED] = "signed",
        [KP_FIELD_UNSIGNED] = "unsigned",
        [KP_FIELD_BOOL] = "bool",
        [KP_FIELD_ADDRESS] = "address",
        [KP_FIELD_CODE] = "code",
        [KP_FIELD_DATA] = "data",
        [KP_FIELD_TEXT] = "text",
        [KP_FIELD_BYTES] = "bytes",
        [KP_FIELD_IP] = "ip",
        [KP_FIELD_PATH] = "path",
        [KP_FIELD_NAME] = "name",
        [KP_FIELD_ERRNO] = "errno",
        [KP_FIELD_TASK] = "task",
        [KP_FIELD_GOROUTINE] = "goroutine",
        [KP_FIELD_STACK] = "stack",
        [KP_FIELD_KERNEL_STACK] = "kstack",
        [KP_FIELD_USER_STACK] = "ustack",
        NULL,
    };
    struct kp_record_field field = {
        .member = kp_lua_get_text(L, -1, "field"),
        .unit = kp_lua_get_text(L, -1, "unit"),
        .hidden = kp_lua_get_boolean(L, -1, "hidden"),
        .offset = (uint32_t)kp_lua_get_number(L, -1, "offset", 0),
        .size = (uint32_t)kp_lua_get_number(L, -1, "size", 0),
        .missing = (uint32_t)kp_lua_get_number(L, -1, "missing", 0),
    };
    lua_getfield(L, -1, "name");
    lua_getfield(L, -2, "type");
    field.name = kp_lua_check_text(L, -2);
    field.type = (enum kp_field_type)luaL_checkoption(L, -1, NULL, TYPES);
    lua_pop(L, 2);

    field.name_count = kp_lua_push_subtable(L, -1, "names");
    struct kp_field_name *name = kp_lua_new_list(L, request, field.name_count, sizeof(*name));
    field.names = name;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        *name++ =
            (struct kp_field_name){(int64_t)luaL_checknumber(L, -2), kp_lua_check_text(L, -1)};
    lua_pop(L, 1);
    return field;
}

const struct kp_record_field *kp_lua_get_fields(lua_State *L, int index, size_t *count)
{
    luaL_checktype(L, index, LUA_TTABLE);
    *count = kp_lua_push_subtable(L, index, "columns");
    struct kp_record_field *fields = kp_lua_new_list(L, index, *count, sizeof(*fields));
    for (size_t i = 0; i < *count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, -1, (int)i + 1);
        luaL_checktype(L, -1, LUA_TTABLE);
        fields[i] = get_field(L, index);
    }
    lua_pop(L, 1);
    return fields;
}
