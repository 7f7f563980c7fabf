#include "bpf/cpu_counter.h"

#include "script/binding.h"

static void release(void *counter)
{
    kp_cpu_counter_close(counter);
    free(counter);
}

static const struct kp_lua_class COUNTER = {.name = "counter", .release = release};

static int counter_open(lua_State *L)
{
    const char *event = luaL_checkstring(L, 1);
    struct kp_cpu_counter **box = kp_lua_new_box(L, &COUNTER);
    *box = KP_NEW(struct kp_cpu_counter);
    struct kp_error err;
    if (!kp_cpu_counter_open(*box, event, &err)) {
        kp_lua_close_box(L, lua_gettop(L), &COUNTER);
        return kp_lua_raise(L, &err);
    }
    lua_pushinteger(L, (*box)->map);
    return 2;
}

static int counter_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &COUNTER);
    return 0;
}

int kp_bind_cpu_counter(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"open", counter_open}, {"close", counter_close}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
