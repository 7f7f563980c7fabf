#include "programs/ring.h"
#include "bpf/library.h"
#include "bpf/scope.h"
#include "bpf/takers.h"
#include "programs/scope.h"
#include "script/field.h"
#include "script/source_box.h"
#include "script/target_box.h"
#include "sources/trace/tracer.h"
#include "sources/trace/user_ring.h"

#include <linux/perf_event.h>

// From the second argument.
static struct kp_ring_request get_ring_request(lua_State *L, struct kp_target *target)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    struct kp_ring_request request = {
        .target = target,
        .symbols = kp_lua_get_text(L, 2, "symbols"),
        .tally = kp_lua_get_text(L, 2, "tally"),
        .ring_bytes = (size_t)kp_lua_get_number(L, 2, "ring", 0),
        .memory = (size_t)kp_lua_get_number(L, 2, "memory", 0),
        .keep_ns = (uint64_t)kp_lua_get_number(L, 2, "keep", 0),
    };
    request.fields = kp_lua_get_fields(L, 2, &request.field_count);
    return request;
}

static int ring_open(lua_State *L)
{
    struct kp_ring_request request = get_ring_request(L, kp_lua_check_target(L, 1));
    struct kp_source **box = kp_lua_new_source(L);
    struct kp_error err;
    *box = kp_ring_source_open(&request, &err);
    if (!*box)
        return kp_lua_raise(L, &err);
    struct kp_ring_maps maps = kp_ring_source_maps(*box);
    lua_newtable(L);
    kp_lua_set_number(L, "ring", maps.ring);
    kp_lua_set_number(L, "state", maps.state);
    kp_lua_set_number(L, "scope", maps.scope);
    if (maps.takers)
        kp_lua_set_number(L, "taker", kp_takers_placeholder(maps.takers));
    return 2;
}

static int user_ring_open(lua_State *L)
{
    int map = luaL_checkint(L, 1);
    struct kp_ring_request request = get_ring_request(L, kp_lua_check_target(L, 3));
    struct kp_source **box = kp_lua_new_source(L);
    struct kp_error err;
    *box = kp_user_ring_open(map, &request, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static void get_settings(lua_State *L, struct kp_tracer_request *request)
{
    request->setting_count = kp_lua_push_subtable(L, 2, "settings");
    struct kp_tracer_setting *setting =
        kp_lua_new_list(L, 2, request->setting_count, sizeof(*setting));
    request->settings = setting;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        luaL_checktype(L, -1, LUA_TTABLE);
        size_t count = lua_objlen(L, -1);
        int64_t *values = kp_lua_new_list(L, 2, count, sizeof(*values));
        *setting++ = (struct kp_tracer_setting){kp_lua_check_text(L, -2), values, count};
        for (size_t i = 0; i < count; i++, lua_pop(L, 1)) {
            lua_rawgeti(L, -1, (int)i + 1);
            values[i] = (int64_t)luaL_checknumber(L, -1);
        }
    }
    lua_pop(L, 1);
}

static void get_maps(lua_State *L, struct kp_tracer_request *request)
{
    request->map_count = kp_lua_push_subtable(L, 2, "maps");
    struct kp_tracer_map *map = kp_lua_new_list(L, 2, request->map_count, sizeof(*map));
    request->maps = map;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        int entry = lua_gettop(L);
        luaL_checktype(L, entry, LUA_TTABLE);
        map->name = kp_lua_check_text(L, -2);
        map->fd = (int)kp_lua_get_number(L, entry, "fd", -1);
        map++->value_size = (uint32_t)kp_lua_get_number(L, entry, "value_size", 0);
    }
    lua_pop(L, 1);
}

static void get_programs(lua_State *L, struct kp_tracer_request *request)
{
    static const char *const EVENTS[] = {"page-faults", "minor-faults", "major-faults", NULL};
    static const uint64_t CONFIGS[] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                       PERF_COUNT_SW_PAGE_FAULTS_MAJ};
    request->event_count = kp_lua_push_subtable(L, 2, "events");
    struct kp_tracer_event *event = kp_lua_new_list(L, 2, request->event_count, sizeof(*event));
    request->events = event;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        *event++ = (struct kp_tracer_event){kp_lua_check_text(L, -2),
                                            CONFIGS[luaL_checkoption(L, -1, NULL, EVENTS)]};

    request->unwanted_count = kp_lua_push_subtable(L, 2, "unwanted");
    const char **program = kp_lua_new_list(L, 2, request->unwanted_count, sizeof(*program));
    request->unwanted = program;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        *program++ = kp_lua_check_text(L, -1);
    lua_pop(L, 2);
}

static void set_descriptor(const char *kind, const char *name, int fd, void *L)
{
    lua_getfield(L, -1, kind);
    kp_lua_set_number(L, name, fd);
    lua_pop(L, 1);
}

static int tracer_open(lua_State *L)
{
    struct kp_tracer_request request = {.ring = get_ring_request(L, kp_lua_check_target(L, 1)),
                                        .object = luaL_checkstring(L, 3)};
    get_settings(L, &request);
    get_maps(L, &request);
    get_programs(L, &request);
    struct kp_source **box = kp_lua_new_source(L);
    const struct kp_bpf *bpf;
    struct kp_error err;
    *box = kp_tracer_open(&request, &bpf, &err);
    if (!*box)
        return kp_lua_raise(L, &err);
    lua_newtable(L);
    lua_newtable(L);
    lua_setfield(L, -2, "programs");
    lua_newtable(L);
    lua_setfield(L, -2, "maps");
    kp_tracer_descriptors(bpf, set_descriptor, L);
    return 2;
}

static int library(lua_State *L)
{
    KP_AUTO_BUFFER struct kp_buffer code = {0};
    struct kp_error err;
    if (!kp_bpf_library_function(luaL_checkstring(L, 1), &code, &err))
        return kp_lua_raise(L, &err);
    lua_pushlstring(L, code.bytes, code.size);
    return 1;
}

static const struct kp_lua_class SCOPE;

static int scope_describe(lua_State *L)
{
    const struct kp_scope *scope = kp_lua_check_box(L, 1, &SCOPE);
    const struct kp_scope_state *state = kp_scope_state(scope);
    lua_newtable(L);
    kp_lua_set_number(L, "map", kp_scope_map(scope));
    kp_lua_set_number(L, "tid_offset", state->offsets.pid);
    kp_lua_set_number(L, "comm_offset", state->offsets.comm);
    lua_pushboolean(L, state->limits_cpus);
    lua_setfield(L, -2, "limits_cpus");
    return 1;
}

static int scope_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &SCOPE);
    return 0;
}

static void release_scope(void *scope)
{
    kp_scope_leave(scope);
}

static const luaL_Reg SCOPE_METHODS[] = {{"describe", scope_describe}, {"close", scope_close}, {0}};

static const struct kp_lua_class SCOPE = {"scope", release_scope, SCOPE_METHODS};

static int scope_join(lua_State *L)
{
    struct kp_target *target = kp_lua_check_target(L, 1);
    struct kp_scope **box = kp_lua_new_box(L, &SCOPE);
    struct kp_error err;
    *box = kp_scope_join(target, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static void set_head(lua_State *L)
{
    static const struct {
        const char *name;
        size_t offset;
    } MEMBERS[] = {
        {"unfinished", offsetof(struct kp_row, unfinished)},
        {"cpu", offsetof(struct kp_row, cpu)},
        {"missing", offsetof(struct kp_row, missing)},
        {"time", offsetof(struct kp_row, time_ns)},
        {"dur", offsetof(struct kp_row, dur_ns)},
        {"pid", offsetof(struct kp_row, pid)},
        {"tid", offsetof(struct kp_row, tid)},
        {"goroutine", offsetof(struct kp_row, goroutine)},
        {"comm", offsetof(struct kp_row, comm)},
        {"stack", offsetof(struct kp_row, stack)},
        {"process_start", offsetof(struct kp_row, process_start)},
        {"thread_start", offsetof(struct kp_row, thread_start)},
    };
    lua_newtable(L);
    for (size_t i = 0; i < KP_COUNT(MEMBERS); i++)
        kp_lua_set_number(L, MEMBERS[i].name, (double)MEMBERS[i].offset);
    lua_setfield(L, -2, "HEAD");
    kp_lua_set_number(L, "HEAD_BYTES", sizeof(struct kp_row));
}

int kp_bind_ring(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"open", ring_open},  {"user", user_ring_open}, {"tracer", tracer_open},
        {"library", library}, {"scope", scope_join},    {0},
    };
    luaL_newlib(L, FUNCTIONS);
    set_head(L);
    kp_lua_set_number(L, "THREADS_OFFSET", offsetof(struct kp_scope_state, threads));
    kp_lua_set_number(L, "CPUS_OFFSET", offsetof(struct kp_scope_state, cpus));
    return 1;
}
