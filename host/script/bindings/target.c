#include "base/proc.h"
#include "runtime/command.h"
#include "script/target_box.h"

static void release(void *target)
{
    kp_target_release(target);
}

static const struct kp_lua_class TARGET = {.name = "target", .release = release};

struct kp_target *kp_lua_check_target(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &TARGET);
}

struct kp_target *kp_lua_check_target_of_events(lua_State *L, int index)
{
    struct kp_target *target = kp_lua_check_target(L, index);
    struct kp_error err;
    if (!kp_target_update_cpus(target, &err))
        kp_lua_raise(L, &err);
    return target;
}

static int target_new(lua_State *L)
{
    const char *cpus = luaL_optstring(L, 1, NULL);
    bool children = lua_toboolean(L, 2);
    struct kp_target **box = kp_lua_new_box(L, &TARGET);
    struct kp_error err;
    *box = kp_target_new(cpus, children, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static int add_process(lua_State *L)
{
    struct kp_error err;
    int pidfd = kp_target_add_process(kp_lua_check_target(L, 1), luaL_checkint(L, 2), &err);
    lua_pushinteger(L, pidfd);
    return pidfd >= 0 ? 1 : kp_lua_raise(L, &err);
}

static int add_thread(lua_State *L)
{
    struct kp_error err;
    bool added = kp_target_add_thread(kp_lua_check_target(L, 1), luaL_checkint(L, 2), &err);
    return added ? 0 : kp_lua_raise(L, &err);
}

static int add_cgroup(lua_State *L)
{
    struct kp_error err;
    bool added = kp_target_add_cgroup(kp_lua_check_target(L, 1), luaL_checkstring(L, 2), &err);
    return added ? 0 : kp_lua_raise(L, &err);
}

static int add_held(lua_State *L)
{
    struct kp_target *target = kp_lua_check_target(L, 1);
    kp_runtimes_of_command(luaL_checkstring(L, 4), luaL_checkstring(L, 5), target);
    kp_target_add_held(target, luaL_checkint(L, 2), luaL_checkint(L, 3));
    return 0;
}

static int let_go(lua_State *L)
{
    kp_lua_check_target(L, 1)->held = false;
    return 0;
}

static int alive(lua_State *L)
{
    lua_pushboolean(L, kp_target_alive(kp_lua_check_target(L, 1)));
    return 1;
}

static int forget_tasks(lua_State *L)
{
    kp_target_forget_tasks(kp_lua_check_target(L, 1));
    return 0;
}

static int live_thread(lua_State *L)
{
    lua_pushinteger(L, kp_proc_live_thread(luaL_checkint(L, 1)));
    return 1;
}

int kp_bind_target(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"new", target_new},
        {"add_process", add_process},
        {"add_thread", add_thread},
        {"add_cgroup", add_cgroup},
        {"add_held", add_held},
        {"let_go", let_go},
        {"alive", alive},
        {"forget_tasks", forget_tasks},
        {"live_thread", live_thread},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
