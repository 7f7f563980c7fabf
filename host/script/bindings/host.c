#include "script/host.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "process/limits.h"
#include "script/binding.h"
#include "script/modules.h"
#include "script/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/timerfd.h>

static int now(lua_State *L)
{
    lua_pushnumber(L, (double)kp_now_ns());
    return 1;
}

static int wall(lua_State *L)
{
    uint64_t epoch_ns = kp_clock_ns(CLOCK_REALTIME) - kp_now_ns();
    lua_pushnumber(L, ((double)epoch_ns + luaL_checknumber(L, 1)) / KP_NS_PER_S);
    return 1;
}

static int new_alarm(lua_State *L)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (fd < 0) {
        struct kp_error err;
        kp_fail_errno(&err, errno, "cannot make a timer");
        return kp_lua_raise(L, &err);
    }
    lua_pushinteger(L, fd);
    return 1;
}

static int set_alarm(lua_State *L)
{
    kp_timer_set(luaL_checkint(L, 1), (uint64_t)luaL_optnumber(L, 2, 0), 0);
    return 0;
}

static int interrupted(lua_State *L)
{
    uint64_t time_ns = kp_signals_interrupted_ns();
    lua_pushnumber(L, (double)time_ns);
    return time_ns != 0;
}

static int printable(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    kp_text_printable(&text, bytes, size);
    lua_pushlstring(L, text.bytes, text.size);
    return 1;
}

static int spelling_distance(lua_State *L)
{
    lua_pushnumber(L, kp_spelling_distance(luaL_checkstring(L, 1), luaL_checkstring(L, 2)));
    return 1;
}

static int forget_interrupt(lua_State *L)
{
    lua_pushboolean(L, kp_signals_forget());
    return 1;
}

static int say(lua_State *L)
{
    kp_console_say(luaL_checkstring(L, 1));
    return 0;
}

static int warn(lua_State *L)
{
    kp_warn("%s", luaL_checkstring(L, 1));
    return 0;
}

static int status(lua_State *L)
{
    kp_console_status(luaL_optstring(L, 1, NULL));
    return 0;
}

static int flush_output(lua_State *L)
{
    // Writing after a failure fails again, which tells why.
    if (ferror(stdout))
        fputc('\n', stdout);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    struct kp_error err;
    kp_fail_errno(&err, errno, "cannot write to standard output");
    clearerr(stdout);
    return kp_signals_check_reader() ? kp_lua_raise(L, &err) : 0;
}

static int embedded(lua_State *L)
{
    const struct kp_embedded *file = kp_embedded_find(kp_lua_files, luaL_checkstring(L, 1));
    if (!file)
        return 0;
    lua_pushlstring(L, file->begin, (size_t)(file->end - file->begin));
    return 1;
}

static int embedded_names(lua_State *L)
{
    lua_newtable(L);
    for (int i = 0; kp_lua_files[i].name; i++) {
        lua_pushstring(L, kp_lua_files[i].name);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int need_descriptors(lua_State *L)
{
    struct kp_error err;
    bool has =
        kp_limits_need_descriptors((size_t)luaL_checkint(L, 1), luaL_checkstring(L, 2), &err);
    return has ? 0 : kp_lua_raise(L, &err);
}

static int out_of_memory(lua_State *L)
{
    (void)L;
    kp_out_of_memory();
}

static int exit_host(lua_State *L)
{
    int code = luaL_checkint(L, 1);
    kp_host_exit(code == 0 && kp_signals_reader_left() ? 128 + SIGPIPE : code);
}

int kp_bind_host(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"now", now},
        {"wall", wall},
        {"new_alarm", new_alarm},
        {"set_alarm", set_alarm},
        {"interrupted", interrupted},
        {"forget_interrupt", forget_interrupt},
        {"printable", printable},
        {"spelling_distance", spelling_distance},
        {"say", say},
        {"warn", warn},
        {"status", status},
        {"flush_output", flush_output},
        {"embedded", embedded},
        {"embedded_names", embedded_names},
        {"need_descriptors", need_descriptors},
        {"out_of_memory", out_of_memory},
        {"exit", exit_host},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    kp_lua_set_text(L, "version", KP_VERSION);
    kp_lua_set_number(L, "interrupt_fd", kp_signals_fd());
    return 1;
}
