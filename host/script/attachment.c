#include "script/attachment.h"

struct held_value {
    struct kp_attachment attachment;
    lua_State *keeper;
    int reference;
};

// A coroutine that never runs and is never collected, whose stack is free at any moment.
static lua_State *keeper_of(lua_State *L)
{
    static const char KEY[] = "kperf.attachments";
    lua_getfield(L, LUA_REGISTRYINDEX, KEY);
    lua_State *keeper = lua_tothread(L, -1);
    lua_pop(L, 1);
    if (!keeper) {
        keeper = lua_newthread(L);
        lua_setfield(L, LUA_REGISTRYINDEX, KEY);
    }
    return keeper;
}

static void destroy(struct kp_attachment *attachment)
{
    struct held_value *held = KP_CONTAINER(attachment, struct held_value, attachment);
    luaL_unref(held->keeper, LUA_REGISTRYINDEX, held->reference);
    free(held);
}

struct kp_attachment *kp_lua_attach(lua_State *L, int index)
{
    if (lua_isnil(L, index))
        return NULL;
    lua_State *keeper = keeper_of(L);
    lua_pushvalue(L, index);
    int reference = luaL_ref(L, LUA_REGISTRYINDEX);
    struct held_value *held = KP_NEW(struct held_value);
    *held = (struct held_value){{1, destroy}, keeper, reference};
    return &held->attachment;
}

void kp_lua_push_attachment(lua_State *L, const struct kp_attachment *attachment)
{
    if (attachment)
        lua_rawgeti(L, LUA_REGISTRYINDEX,
                    KP_CONTAINER(attachment, const struct held_value, attachment)->reference);
    else
        lua_pushnil(L);
}
