#include "script/source_box.h"
#include "script/target_box.h"
#include "sources/sample/sampler.h"

static uint64_t field_bits(lua_State *L, int index)
{
    static const struct {
        const char *name;
        uint64_t bit;
    } FIELDS[] = {
        {"addr", PERF_SAMPLE_ADDR},
        {"phys_addr", PERF_SAMPLE_PHYS_ADDR},
        {"latency", PERF_SAMPLE_WEIGHT},
        {"source", PERF_SAMPLE_DATA_SRC},
        {"branches", PERF_SAMPLE_BRANCH_STACK},
    };
    uint64_t bits = 0;
    lua_getfield(L, index, "fields");
    for (size_t i = 0; i < KP_COUNT(FIELDS); i++)
        bits |= kp_lua_get_boolean(L, -1, FIELDS[i].name) ? FIELDS[i].bit : 0;
    lua_pop(L, 1);
    return bits;
}

static enum kp_stack_mode stack_mode(lua_State *L, int index)
{
    static const char *const NAMES[] = {
        [KP_STACK_NONE] = "none",
        [KP_STACK_FRAME_POINTERS] = "fp",
        [KP_STACK_DWARF] = "dwarf",
        NULL,
    };
    lua_getfield(L, index, "stack");
    int mode = luaL_checkoption(L, -1, "none", NAMES);
    lua_pop(L, 1);
    return (enum kp_stack_mode)mode;
}

static enum kp_sample_backend backend(lua_State *L, int index)
{
    static const char *const NAMES[] = {
        [KP_SAMPLE_BEST] = "best", [KP_SAMPLE_PERF] = "perf", [KP_SAMPLE_BPF] = "bpf", NULL};
    lua_getfield(L, index, "backend");
    int chosen = luaL_checkoption(L, -1, "best", NAMES);
    lua_pop(L, 1);
    return (enum kp_sample_backend)chosen;
}

// The list owns the strings; the caller frees the array.
static struct kp_sample_counter *get_counters(lua_State *L, int index, size_t *count)
{
    lua_getfield(L, index, "counters");
    *count = lua_objlen(L, -1);
    struct kp_sample_counter *counters = kp_alloc(*count, sizeof(*counters));
    for (size_t i = 0; i < *count; i++) {
        lua_rawgeti(L, -1, (int)i + 1);
        counters[i].event = kp_lua_get_text(L, -1, "event");
        counters[i].column = kp_lua_get_text(L, -1, "column");
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return counters;
}

static int sample_open(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    struct kp_sample_request request = {
        .target = kp_lua_check_target_of_events(L, 1),
        .event = kp_lua_get_text(L, 2, "event"),
        .label = kp_lua_get_text(L, 2, "label"),
        .syscall = (int)kp_lua_get_number(L, 2, "syscall", -1),
        .hz = (uint64_t)kp_lua_get_number(L, 2, "hz", 0),
        .period = (uint64_t)kp_lua_get_number(L, 2, "period", 0),
        .stack = stack_mode(L, 2),
        .backend = backend(L, 2),
        .fields = field_bits(L, 2),
        .branch_sample_type =
            (uint64_t)kp_lua_get_number(L, 2, "branch_sample_type", PERF_SAMPLE_BRANCH_ANY),
        .symbols = kp_lua_get_text(L, 2, "symbols"),
        .ring_bytes = (size_t)kp_lua_get_number(L, 2, "ring", 0),
        .memory = (size_t)kp_lua_get_number(L, 2, "memory", 0),
        .keep_ns = (uint64_t)kp_lua_get_number(L, 2, "keep", 0),
        .paused = kp_lua_get_boolean(L, 2, "paused"),
    };
    KP_AUTO_FREE struct kp_sample_counter *counters = get_counters(L, 2, &request.counter_count);
    request.counters = counters;

    struct kp_source **box = kp_lua_new_source(L);
    struct kp_error err;
    *box = kp_sampler_open(&request, &err);
    if (!*box)
        return kp_lua_raise(L, &err);

    const struct kp_sample_group *group = kp_sampler_group(*box);
    lua_newtable(L);
    kp_lua_set_boolean(L, "user_only", group->user_only);
    kp_lua_set_boolean(L, "without_inheriting", group->without_inheriting);
    kp_lua_set_boolean(L, "on_cpus", kp_sampler_plan(*box).on_cpus);
    kp_lua_set_boolean(L, "walks", kp_sampler_plan(*box).walks);
    return 2;
}

static int has_cycles(lua_State *L)
{
    lua_pushboolean(L, kp_sample_has_cycles());
    return 1;
}

int kp_bind_sample(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"open", sample_open}, {"has_cycles", has_cycles}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
