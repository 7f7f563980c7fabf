#include "script/host.h"

#include "base/console.h"
#include "base/memory.h"
#include "process/limits.h"
#include "script/binding.h"
#include "script/modules.h"
#include "script/signals.h"

#include <lualib.h>
#include <luv/luv.h>

static lua_State *state;
static uv_loop_t loop;
static int exit_status;

void kp_host_exit(int status)
{
    kp_console_status(NULL);
    // The loop never runs again, so the luv handles that are still open do no harm.
    lua_State *closing = state;
    state = NULL;
    exit_status = status;
    if (closing)
        lua_close(closing);
    exit(status);
}

static int exit_now(lua_State *L)
{
    (void)L;
    exit(exit_status);
}

// Closing a state runs the finalizers, the oldest object's last, and then frees every object one by
// one. An exit needs only the first part, so the oldest object ends the process.
static void exit_after_finalizers(lua_State *L)
{
    lua_newuserdata(L, 0);
    lua_newtable(L);
    lua_pushcfunction(L, exit_now);
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    luaL_ref(L, LUA_REGISTRYINDEX);
}

static _Noreturn void die(const char *message)
{
    if (message && strcmp(message, "not enough memory") == 0)
        kp_out_of_memory();
    kp_console_say(message ? message : "the host failed with an error that has no message");
    kp_host_exit(1);
}

// An error in a luv callback ends the script, like one in a task.
static int call_back(lua_State *L, int argument_count, int result_count, int flags)
{
    (void)flags;
    int base = lua_gettop(L) - argument_count - 1;
    if (lua_pcall(L, argument_count, result_count, 0) == 0)
        return lua_gettop(L) - base;
    kp_lua_push_function(L, "kperf.internal.run", "fail");
    lua_insert(L, -2);
    lua_pcall(L, 1, 0, 0);
    die(lua_tostring(L, -1));
}

// Little that a start allocates is garbage, and little of its code runs often enough to repay
// compiling. So the first collection waits for some megabytes, and a trace for many more turns.
static void spare_start(lua_State *L)
{
    enum {
        FIRST_PAUSE_PERCENT = 5000,
        HOT_TURNS = 500,
    };
    int usual_pause = lua_gc(L, LUA_GCSETPAUSE, FIRST_PAUSE_PERCENT);
    lua_gc(L, LUA_GCRESTART, -1);
    lua_gc(L, LUA_GCSETPAUSE, usual_pause);

    kp_lua_push_function(L, "jit.opt", "start");
    lua_pushfstring(L, "hotloop=%d", HOT_TURNS);
    lua_call(L, 1, 0);
}

static int run_protected(lua_State *L)
{
    char **argv = lua_touserdata(L, 1);
    exit_after_finalizers(L);
    luaL_openlibs(L);
    spare_start(L);
    kp_lua_add_modules(L);
    luv_set_loop(L, &loop);
    luv_set_callback(L, call_back);

    kp_lua_push_function(L, "kperf.internal.main", "start");
    lua_newtable(L);
    for (int i = 0; argv[i]; i++) {
        lua_pushstring(L, argv[i]);
        lua_rawseti(L, -2, i);
    }
    call_back(L, 1, 0, 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    kp_lua_push_function(L, "kperf.internal.run", "finish");
    return call_back(L, 0, 0, 0);
}

void kp_host_run(char **argv)
{
    kp_limits_raise_descriptors();
    struct kp_error err;
    if (!kp_limits_check_descriptors(&err) || !kp_signals_catch(&err))
        die(kp_format("%s\n  %s", err.message, err.remedy));
    int failure = uv_loop_init(&loop);
    if (failure)
        die(kp_format("cannot start the event loop: %s", uv_strerror(failure)));

    state = luaL_newstate();
    if (!state)
        kp_out_of_memory();
    lua_cpcall(state, run_protected, argv);
    die(lua_tostring(state, -1));
}
