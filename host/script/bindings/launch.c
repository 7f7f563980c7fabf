#include "process/launch.h"
#include "base/memory.h"
#include "script/launch_box.h"

static void release(void *launch)
{
    kp_launch_free(launch);
}

static const struct kp_lua_class LAUNCH = {.name = "launched command", .release = release};

struct kp_launch *kp_lua_check_launch(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &LAUNCH);
}

// The strings of the list in `field`, then NULL. The list owns them; the caller frees the array.
static const char **get_texts(lua_State *L, int index, const char *field)
{
    lua_getfield(L, index, field);
    size_t count = lua_objlen(L, -1);
    const char **texts = kp_alloc(count + 1, sizeof(*texts));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, -1, (int)i + 1);
        texts[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return texts;
}

static int launch_hold(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    KP_AUTO_FREE const char **argv = get_texts(L, 1, "argv");
    KP_AUTO_FREE const char **environment = get_texts(L, 1, "environment");
    struct kp_command command = {
        .argv = argv,
        .environment = environment,
        .cwd = kp_lua_get_text(L, 1, "cwd"),
        .cpus = kp_lua_get_text(L, 1, "cpus"),
        .streams = {kp_lua_get_text(L, 1, "stdin"), kp_lua_get_text(L, 1, "stdout"),
                    kp_lua_get_text(L, 1, "stderr")},
    };
    struct kp_launch **box = kp_lua_new_box(L, &LAUNCH);
    struct kp_error err;
    *box = kp_launch_hold(&command, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static int launch_ids(lua_State *L)
{
    const struct kp_launch *launch = kp_lua_check_box(L, 1, &LAUNCH);
    lua_pushinteger(L, kp_launch_pid(launch));
    lua_pushinteger(L, kp_launch_supervisor(launch));
    lua_pushinteger(L, kp_launch_fd(launch));
    return 3;
}

static int launch_start(lua_State *L)
{
    struct kp_error err;
    return kp_launch_start(kp_lua_check_box(L, 1, &LAUNCH), &err) ? 0 : kp_lua_raise(L, &err);
}

static int launch_signal(lua_State *L)
{
    struct kp_error err;
    bool sent = kp_launch_signal(kp_lua_check_box(L, 1, &LAUNCH), luaL_checkint(L, 2), &err);
    return sent ? 0 : kp_lua_raise(L, &err);
}

static int launch_poll(lua_State *L)
{
    struct kp_launch_state state = kp_launch_poll(kp_lua_check_box(L, 1, &LAUNCH));
    if (state.exited)
        lua_pushinteger(L, state.status);
    else
        lua_pushnil(L);
    lua_pushboolean(L, state.all_gone);
    return 2;
}

static int launch_end(lua_State *L)
{
    kp_launch_end(kp_lua_check_box(L, 1, &LAUNCH));
    return 0;
}

int kp_bind_launch(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"hold", launch_hold},
        {"ids", launch_ids},
        {"start", launch_start},
        {"signal", launch_signal},
        {"poll", launch_poll},
        {"finish", launch_end},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
