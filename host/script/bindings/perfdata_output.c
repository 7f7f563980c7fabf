// Writing perf.data.
#include "formats/output.h"
#include "formats/perfdata/numa.h"
#include "formats/perfdata/sample_writer.h"
#include "script/perfdata_box.h"
#include "script/table_box.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <time.h>

struct saving {
    struct kp_output *file; // under another name until the first commit
    struct kp_perfdata_output *output;
};

static const struct kp_lua_class OUTPUT;

struct kp_perfdata_output *kp_lua_check_perfdata_output(lua_State *L, int index)
{
    return ((struct saving *)kp_lua_check_box(L, index, &OUTPUT))->output;
}

static void free_list(kp_field_list *list)
{
    KP_VEC_FREE(list);
}

static int output_samples(lua_State *L)
{
    struct kp_perfdata_output *output = kp_lua_check_perfdata_output(L, 1);
    KP_AUTO_TABLE struct kp_table *table = kp_table_sort_by(kp_lua_check_table(L, 2), "time");
    KP_CLEANUP(free_list) kp_field_list dropped = {0};
    struct kp_error err;
    if (!kp_perfdata_write_samples(output, table, &dropped, &err))
        return kp_lua_raise(L, &err);
    lua_newtable(L);
    for (size_t i = 0; i < dropped.count; i++) {
        lua_pushstring(L, dropped.items[i]->name);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

static int output_lost(lua_State *L)
{
    struct kp_perfdata_output *output = kp_lua_check_perfdata_output(L, 1);
    uint64_t body[] = {0, (uint64_t)luaL_checkinteger(L, 2)};
    struct kp_stamp nobody = {.pid = -1, .tid = -1, .cpu = -1};
    kp_writer_record(output->writer, PERF_RECORD_LOST, 0, (struct kp_bytes){body, sizeof(body)},
                     &nobody);
    // perf record too tells each loss twice, and perf report's total is of this kind alone.
    kp_writer_record(output->writer, PERF_RECORD_LOST_SAMPLES, 0,
                     (struct kp_bytes){&body[1], sizeof(body[1])}, &nobody);
    return 0;
}

static int output_describe(lua_State *L)
{
    struct kp_writer *writer = kp_lua_check_perfdata_output(L, 1)->writer;
    luaL_checktype(L, 2, LUA_TTABLE);
    for (size_t i = 0; i < KP_COUNT(KP_LUA_FEATURE_TEXTS); i++) {
        const char *name = KP_LUA_FEATURE_TEXTS[i];
        const char *text = name ? kp_lua_get_text(L, 2, name) : NULL;
        if (text)
            kp_writer_feature_text(writer, (enum kp_feature)i, text);
    }
    const char *nodes = kp_lua_get_text(L, 2, "nodes");
    if (nodes)
        kp_writer_nodes(writer, nodes);
    double offset = kp_lua_get_number(L, 2, "wall_offset", NAN);
    // A version and the clock's id; then one moment by the wall clock, and by that one.
    uint64_t clock[] = {(uint64_t)CLOCK_MONOTONIC << 32 | 1, 0, 0};
    if (fabs(offset) < 0x1p63) {
        clock[offset < 0 ? 2 : 1] = (uint64_t)fabs(offset);
        kp_writer_feature(writer, KP_FEATURE_CLOCK_DATA, (struct kp_bytes){clock, sizeof(clock)});
    }
    return 0;
}

static int output_commit(lua_State *L)
{
    struct saving *saving = kp_lua_check_box(L, 1, &OUTPUT);
    struct kp_error err;
    if (!kp_writer_commit(saving->output->writer, &err) ||
        (saving->file->fd >= 0 && !kp_output_commit(saving->file, &err)))
        return kp_lua_raise(L, &err);
    return 0;
}

static int output_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &OUTPUT);
    return 0;
}

static void release(void *object)
{
    struct saving *saving = object;
    kp_perfdata_output_free(saving->output);
    kp_output_free(saving->file);
    free(saving);
}

static const luaL_Reg METHODS[] = {{"samples", output_samples},   {"lost", output_lost},
                                   {"describe", output_describe}, {"commit", output_commit},
                                   {"close", output_close},       {0}};
static const struct kp_lua_class OUTPUT = {"perf.data that is being written", release, METHODS};

static int create(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    size_t most_events = KP_MIN((size_t)luaL_checkinteger(L, 2), KP_PERFDATA_MAX_EVENTS);
    struct saving **box = kp_lua_new_box(L, &OUTPUT);
    struct kp_error err;
    struct kp_output *file = kp_output_create(path, &err);
    if (!file)
        return kp_lua_raise(L, &err);
    int fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        kp_fail_errno(&err, errno, "cannot save \"%s\"", path);
        kp_output_free(file);
        return kp_lua_raise(L, &err);
    }
    struct saving saving = {file, kp_perfdata_output_new(fd, path, most_events)};
    *box = kp_memdup(&saving, sizeof(saving));
    return 1;
}

int kp_bind_perfdata_output(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"create", create}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
