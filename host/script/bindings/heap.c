#include "sources/heap/heap.h"
#include "base/clock.h"
#include "script/launch_box.h"
#include "script/source_box.h"
#include "script/table_box.h"
#include "script/target_box.h"

// From the first two arguments.
static struct kp_heap_request get_request(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    return (struct kp_heap_request){
        .period = (uint64_t)kp_lua_get_number(L, 2, "period", 1),
        .min_dur_ns = (uint64_t)kp_lua_get_number(L, 2, "min_dur", 0),
        .has_stacks = kp_lua_get_boolean(L, 2, "stack"),
        .ring = {.target = kp_lua_check_target(L, 1),
                 .symbols = kp_lua_get_text(L, 2, "symbols"),
                 .ring_bytes = (size_t)kp_lua_get_number(L, 2, "ring", 0),
                 .memory = (size_t)kp_lua_get_number(L, 2, "memory", 0)},
    };
}

static int preload(lua_State *L)
{
    struct kp_heap_request request = get_request(L);
    struct kp_launch *launch = kp_lua_check_launch(L, 3);
    struct kp_source **box = kp_lua_new_source(L);
    struct kp_error err;
    *box = kp_heap_preload(&request, launch, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static void set_program(const char *kind, const char *name, int fd, void *L)
{
    if (strcmp(kind, "programs") == 0)
        kp_lua_set_number(L, name, fd);
}

static int probe(lua_State *L)
{
    struct kp_heap_request request = get_request(L);
    struct kp_source **box = kp_lua_new_source(L);
    const struct kp_bpf *bpf;
    struct kp_error err;
    *box = kp_heap_probe(&request, &bpf, &err);
    if (!*box)
        return kp_lua_raise(L, &err);
    lua_newtable(L);
    kp_tracer_descriptors(bpf, set_program, L);
    return 2;
}

static struct kp_tracker *check_tracker(lua_State *L)
{
    return kp_heap_tracker(kp_lua_check_box(L, 1, &(struct kp_lua_class){.name = "source"}));
}

static int live(lua_State *L)
{
    kp_lua_push_table(L, kp_tracker_live(check_tracker(L), kp_now_ns()));
    return 1;
}

static int peak(lua_State *L)
{
    lua_pushnumber(L, (double)kp_tracker_peak_ns(check_tracker(L)));
    return 1;
}

int kp_bind_heap(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"preload", preload}, {"probe", probe}, {"live", live}, {"peak", peak}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
