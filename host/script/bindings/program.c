#include "bpf/program.h"

#include "base/release.h"
#include "base/sysfs.h"
#include "bpf/baseline.h"
#include "bpf/object.h"
#include "bpf/takers.h"
#include "perf/tracepoint.h"
#include "script/binding.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>

#define MAX_ARGUMENTS 12

struct descriptor {
    int fd;
    int reaper;          // of the baseline's task storage; else -1
    uint32_t value_size; // of an array that is not per CPU; else 0
};

static void release(void *object)
{
    struct descriptor *descriptor = object;
    kp_fd_close(&descriptor->reaper);
    kp_fd_close(&descriptor->fd);
    free(descriptor);
}

static const struct kp_lua_class DESCRIPTOR;

static int descriptor_fd(lua_State *L)
{
    const struct descriptor *descriptor = kp_lua_check_box(L, 1, &DESCRIPTOR);
    lua_pushinteger(L, descriptor->fd);
    return 1;
}

static int descriptor_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &DESCRIPTOR);
    return 0;
}

static int raise_unless(lua_State *L, bool succeeded, int results)
{
    struct kp_error err;
    if (succeeded)
        return results;
    kp_fail_errno(&err, errno, "cannot reach a BPF map or program");
    return kp_lua_raise(L, &err);
}

static int descriptor_read(lua_State *L)
{
    const struct descriptor *map = kp_lua_check_box(L, 1, &DESCRIPTOR);
    luaL_argcheck(L, map->value_size, 1, "not an array");
    KP_AUTO_FREE char *value = kp_alloc(1, map->value_size);
    bool found = bpf_map_lookup_elem(map->fd, &(uint32_t){0}, value) == 0;
    lua_pushlstring(L, value, map->value_size);
    return raise_unless(L, found, 1);
}

static int descriptor_write(lua_State *L)
{
    const struct descriptor *map = kp_lua_check_box(L, 1, &DESCRIPTOR);
    size_t size;
    const char *value = luaL_checklstring(L, 2, &size);
    luaL_argcheck(L, size && size == map->value_size, 2, "not the size of its value");
    return raise_unless(L, bpf_map_update_elem(map->fd, &(uint32_t){0}, value, BPF_ANY) == 0, 0);
}

static int descriptor_skips(lua_State *L)
{
    const struct descriptor *program = kp_lua_check_box(L, 1, &DESCRIPTOR);
    struct bpf_prog_info info = {0};
    bool found = bpf_obj_get_info_by_fd(program->fd, &info, &(uint32_t){sizeof(info)}) == 0;
    lua_pushnumber(L, (double)info.recursion_misses);
    return raise_unless(L, found, 1);
}

static const luaL_Reg METHODS[] = {
    {"fd", descriptor_fd},       {"close", descriptor_close}, {"read", descriptor_read},
    {"write", descriptor_write}, {"skips", descriptor_skips}, {0},
};
static const struct kp_lua_class DESCRIPTOR = {"BPF descriptor", release, METHODS};

static struct descriptor *push_descriptor(lua_State *L)
{
    struct descriptor **box = kp_lua_new_box(L, &DESCRIPTOR);
    *box = KP_NEW(struct descriptor);
    (*box)->fd = (*box)->reaper = -1;
    return *box;
}

static int program_map(lua_State *L)
{
    static const char *const NAMES[] = {"array", "percpu_array", "task_storage", NULL};
    static const enum bpf_map_type TYPES[] = {BPF_MAP_TYPE_ARRAY, BPF_MAP_TYPE_PERCPU_ARRAY,
                                              BPF_MAP_TYPE_TASK_STORAGE};
    enum bpf_map_type type = TYPES[luaL_checkoption(L, 1, NULL, NAMES)];
    uint32_t value_size = (uint32_t)luaL_checkinteger(L, 2);
    struct descriptor *map = push_descriptor(L);
    if (type == BPF_MAP_TYPE_TASK_STORAGE && kp_bpf_is_baseline()) {
        map->fd = kp_baseline_task_map(value_size);
        map->reaper = map->fd < 0 ? -1 : kp_baseline_reap(map->fd);
        return raise_unless(L, map->reaper >= 0, 1);
    }
    struct kp_error err;
    map->fd = kp_program_map(type, value_size, &err);
    map->value_size = type == BPF_MAP_TYPE_ARRAY ? value_size : 0;
    return map->fd >= 0 ? 1 : kp_lua_raise(L, &err);
}

static int program_load(lua_State *L)
{
    static const char *const NAMES[] = {"tracepoint", "raw_tracepoint", "kprobe", "perf_event",
                                        "fentry",     "fexit",          NULL};
    static const struct kp_program KINDS[] = {
        {.type = BPF_PROG_TYPE_TRACEPOINT},
        {.type = BPF_PROG_TYPE_RAW_TRACEPOINT},
        {.type = BPF_PROG_TYPE_KPROBE},
        {.type = BPF_PROG_TYPE_PERF_EVENT},
        {.type = BPF_PROG_TYPE_TRACING, .attach_type = BPF_TRACE_FENTRY},
        {.type = BPF_PROG_TYPE_TRACING, .attach_type = BPF_TRACE_FEXIT},
    };
    struct kp_program program = KINDS[luaL_checkoption(L, 1, NULL, NAMES)];
    program.name = luaL_checkstring(L, 2);
    program.code = luaL_checklstring(L, 3, &program.size);
    program.function_id = (uint32_t)luaL_optinteger(L, 4, 0);
    program.module = luaL_optstring(L, 5, NULL);
    struct descriptor *loaded = push_descriptor(L);
    KP_AUTO_FREE char *log = NULL;
    struct kp_error err;
    KP_AUTO_FREE void *code = kp_memdup(program.code, program.size);
    program.code = code;
    if (kp_takers_bind(&program, code, program.size, &err))
        loaded->fd = kp_program_load(&program, &log, &err);
    if (!log)
        return loaded->fd >= 0 ? 1 : kp_lua_raise(L, &err);
    lua_pushnil(L);
    lua_pushstring(L, log);
    return 2;
}

static int program_run(lua_State *L)
{
    uint64_t arguments[MAX_ARGUMENTS] = {0};
    for (int i = 2; i <= lua_gettop(L); i++)
        luaL_argcheck(L, i - 2 < MAX_ARGUMENTS && kp_lua_to_address(L, i, &arguments[i - 2]), i,
                      "not one of 12 unsigned numbers");
    struct kp_error err;
    bool ran = kp_program_run(luaL_checkint(L, 1), arguments, MAX_ARGUMENTS, &err);
    return ran ? 0 : kp_lua_raise(L, &err);
}

static int possible_cpus(lua_State *L)
{
    lua_pushinteger(L, libbpf_num_possible_cpus());
    return 1;
}

static int is_baseline(lua_State *L)
{
    lua_pushboolean(L, kp_bpf_is_baseline());
    return 1;
}

static int most_key_size(lua_State *L)
{
    lua_pushnumber(L, kp_bpf_most_key_bytes());
    return 1;
}

static int pads_comm(lua_State *L)
{
    lua_pushboolean(L, kp_kernel_is_at_least("5.17"));
    return 1;
}

static int affordable_entries(lua_State *L)
{
    uint32_t wanted = (uint32_t)luaL_checkinteger(L, 1);
    lua_pushinteger(L, kp_bpf_affordable_entries(wanted, (size_t)luaL_checkinteger(L, 2)));
    return 1;
}

static int saved_registers(lua_State *L)
{
    struct kp_saved_registers registers;
    struct kp_error err;
    if (!kp_bpf_saved_registers(&registers, &err))
        return kp_lua_raise(L, &err);
    lua_pushinteger(L, registers.stack);
    lua_pushinteger(L, registers.in_stack);
    return 2;
}

static int tracepoint_fields(lua_State *L)
{
    KP_CLEANUP(kp_tracepoint_free) kp_tracepoint_fields fields = {0};
    struct kp_error err;
    if (!kp_tracepoint_parse(&fields, luaL_checkstring(L, 1), &err))
        return kp_lua_raise(L, &err);
    lua_newtable(L);
    KP_VEC_EACH (field, &fields) {
        lua_newtable(L);
        kp_lua_set_text(L, "name", field->name);
        kp_lua_set_text(L, "type", field->declared);
        kp_lua_set_number(L, "offset", field->offset);
        kp_lua_set_number(L, "size", field->size);
        kp_lua_set_number(L, "item_size", field->item_size);
        kp_lua_set_boolean(L, "is_signed", field->is_signed);
        kp_lua_set_boolean(L, "is_array", field->type == KP_TYPE_TEXT);
        kp_lua_set_boolean(L, "is_address", field->type == KP_TYPE_ADDRESS);
        kp_lua_set_boolean(L, "is_dynamic", field->is_dynamic);
        kp_lua_set_boolean(L, "is_relative", field->is_relative);
        lua_rawseti(L, -2, (int)(field - fields.items) + 1);
    }
    return 1;
}

int kp_bind_program(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"map", program_map},
        {"load", program_load},
        {"run", program_run},
        {"possible_cpus", possible_cpus},
        {"is_baseline", is_baseline},
        {"most_key_size", most_key_size},
        {"pads_comm", pads_comm},
        {"affordable_entries", affordable_entries},
        {"saved_registers", saved_registers},
        {"tracepoint_fields", tracepoint_fields},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
