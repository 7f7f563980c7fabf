// Files that appear whole or not at all, and text for a terminal.
#include "base/memory.h"
#include "base/sysfs.h"
#include "base/text.h"
#include "formats/formats.h"
#include "formats/width.h"
#include "script/output_box.h"
#include "script/table_box.h"

#include <sys/ioctl.h>
#include <unistd.h>

static const struct kp_lua_class OUTPUT;

struct kp_output *kp_lua_check_output(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &OUTPUT);
}

static void release(void *output)
{
    kp_output_free(output);
}

static int output_write(lua_State *L)
{
    struct kp_output *output = kp_lua_check_output(L, 1);
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    kp_output_write(output, bytes, size);
    return 0;
}

static int write_rows(lua_State *L, void (*format)(struct kp_output *, const struct kp_table *))
{
    struct kp_output *output = kp_lua_check_output(L, 1);
    format(output, kp_lua_check_table(L, 2));
    return 0;
}

static int output_csv(lua_State *L)
{
    return write_rows(L, kp_export_csv);
}

static int output_json(lua_State *L)
{
    return write_rows(L, kp_export_json);
}

static int output_folded(lua_State *L)
{
    struct kp_output *output = kp_lua_check_output(L, 1);
    struct kp_table *table = kp_lua_check_table(L, 2);
    const struct kp_column *counts =
        lua_isnoneornil(L, 3) ? NULL : kp_lua_check_column(L, table, lua_tostring(L, 3));
    struct kp_error err;
    return kp_export_folded(output, table, counts, &err) ? 0 : kp_lua_raise(L, &err);
}

static int output_descriptor(lua_State *L)
{
    const struct kp_output *output = kp_lua_check_output(L, 1);
    lua_pushinteger(L, output->fd);
    return 1;
}

static int output_path(lua_State *L)
{
    lua_pushstring(L, kp_lua_check_output(L, 1)->path);
    return 1;
}

static int output_commit(lua_State *L)
{
    struct kp_error err;
    bool committed = kp_output_commit(kp_lua_check_output(L, 1), &err);
    kp_lua_close_box(L, 1, &OUTPUT);
    return committed ? 0 : kp_lua_raise(L, &err);
}

static int output_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &OUTPUT);
    return 0;
}

static const luaL_Reg methods[] = {
    {"write", output_write},
    {"csv", output_csv},
    {"json", output_json},
    {"folded", output_folded},
    {"descriptor", output_descriptor},
    {"path", output_path},
    {"commit", output_commit},
    {"close", output_close},
    {NULL, NULL},
};
static const struct kp_lua_class OUTPUT = {"kperf.Output", release, methods};

static int create(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    struct kp_output **box = kp_lua_new_box(L, &OUTPUT);
    struct kp_error err;
    *box = kp_output_create(path, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static const struct kp_lua_class RESERVATION;

static void release_reservation(void *fd)
{
    kp_fd_close(fd);
    free(fd);
}

static int reservation_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &RESERVATION);
    return 0;
}

static const luaL_Reg reservation_methods[] = {{"close", reservation_close}, {NULL, NULL}};
static const struct kp_lua_class RESERVATION = {"reserved path", release_reservation,
                                                reservation_methods};

static int reserve(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    int **box = kp_lua_new_box(L, &RESERVATION);
    struct kp_error err;
    int fd;
    if (!kp_output_reserve(path, &fd, &err))
        return kp_lua_raise(L, &err);
    *box = kp_memdup(&fd, sizeof(fd));
    return 1;
}

static int printable(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    KP_AUTO_BUFFER struct kp_buffer text = {0};
    kp_text_printable(&text, bytes, size);
    size_t width = kp_text_fit(&text, (size_t)luaL_optinteger(L, 2, -1));
    lua_pushlstring(L, text.bytes, text.size);
    lua_pushnumber(L, (double)width);
    return 2;
}

static int terminal_width(lua_State *L)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    lua_pushinteger(L, size.ws_col);
    return 1;
}

int kp_bind_export(lua_State *L)
{
    static const luaL_Reg functions[] = {{"create", create},
                                         {"reserve", reserve},
                                         {"printable", printable},
                                         {"terminal_width", terminal_width},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
