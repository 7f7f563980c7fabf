#include "bpf/user_object.h"

#include "script/binding.h"

#include <bpf/btf.h>
#include <errno.h>

static void release(void *user)
{
    kp_user_object_close(user);
    free(user);
}

static const struct kp_lua_class OBJECT;

static struct kp_user_object *check_object(lua_State *L)
{
    return kp_lua_check_box(L, 1, &OBJECT);
}

static struct bpf_program *check_program(lua_State *L)
{
    struct bpf_program *program =
        bpf_object__find_program_by_name(check_object(L)->object, luaL_checkstring(L, 2));
    luaL_argcheck(L, program, 2, "no such program");
    return program;
}

static int object_programs(lua_State *L)
{
    const struct bpf_object *object = check_object(L)->object;
    lua_newtable(L);
    for (struct bpf_program *each = NULL; (each = bpf_object__next_program(object, each));) {
        lua_newtable(L);
        kp_lua_set_text(L, "section", bpf_program__section_name(each));
        kp_lua_set_number(L, "fd", bpf_program__fd(each));
        lua_setfield(L, -2, bpf_program__name(each));
    }
    return 1;
}

static void append_variables(lua_State *L, const struct btf *btf, const struct btf_type *section)
{
    for (int i = 0; section && btf_is_datasec(section) && i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *place = btf_var_secinfos(section) + i;
        const struct btf_type *variable = btf__type_by_id(btf, place->type);
        if (!variable)
            continue;
        lua_newtable(L);
        kp_lua_set_text(L, "name", btf__name_by_offset(btf, variable->name_off));
        kp_lua_set_number(L, "type", variable->type);
        kp_lua_set_number(L, "offset", place->offset);
        kp_lua_append(L);
    }
}

// The map of a section of variables is named after the object too.
static const struct btf_type *section_of(const struct btf *btf, const struct bpf_map *map)
{
    const char *name = strchr(bpf_map__name(map), '.');
    int id = btf && name && bpf_map__is_internal(map)
                 ? btf__find_by_name_kind(btf, name, BTF_KIND_DATASEC)
                 : 0;
    return id > 0 ? btf__type_by_id(btf, (__u32)id) : NULL;
}

static int object_maps(lua_State *L)
{
    const struct bpf_object *object = check_object(L)->object;
    const struct btf *btf = bpf_object__btf(object);
    lua_newtable(L);
    for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));) {
        lua_newtable(L);
        kp_lua_set_text(L, "kind", libbpf_bpf_map_type_str(bpf_map__type(map)));
        kp_lua_set_number(L, "fd", bpf_map__fd(map));
        kp_lua_set_number(L, "key_size", bpf_map__key_size(map));
        kp_lua_set_number(L, "value_size", bpf_map__value_size(map));
        kp_lua_set_number(L, "key_type", bpf_map__btf_key_type_id(map));
        kp_lua_set_number(L, "value_type", bpf_map__btf_value_type_id(map));
        kp_lua_set_boolean(L, "is_section", bpf_map__is_internal(map));
        kp_lua_set_boolean(L, "is_constant", bpf_map__map_flags(map) & BPF_F_RDONLY_PROG);
        append_variables(L, btf, section_of(btf, map));
        lua_setfield(L, -2, bpf_map__name(map));
    }
    return 1;
}

static int object_fd(lua_State *L)
{
    const struct bpf_object *object = check_object(L)->object;
    lua_pushinteger(L, bpf_object__find_map_fd_by_name(object, luaL_checkstring(L, 2)));
    return 1;
}

static int object_types(lua_State *L)
{
    const struct btf *btf = bpf_object__btf(check_object(L)->object);
    __u32 size = 0;
    const char *bytes = btf ? btf__raw_data(btf, &size) : NULL;
    lua_pushlstring(L, bytes, size);
    return bytes != NULL;
}

static int object_write(lua_State *L)
{
    struct kp_user_object *user = check_object(L);
    struct bpf_map *map = bpf_object__find_map_by_name(user->object, luaL_checkstring(L, 2));
    size_t size, offset = (size_t)luaL_checkinteger(L, 3),
                 room = map ? bpf_map__value_size(map) : 0;
    const char *bytes = luaL_checklstring(L, 4, &size);
    luaL_argcheck(L, map && offset <= room && size <= room - offset, 3, "no such variable");
    struct kp_error err;
    return kp_user_object_write(user, map, offset, bytes, size, &err) ? 0 : kp_lua_raise(L, &err);
}

static int object_leave_out(lua_State *L)
{
    bpf_program__set_autoload(check_program(L), false);
    return 0;
}

static int object_load(lua_State *L)
{
    struct kp_error err;
    return kp_user_object_load(check_object(L), &err) ? 0 : kp_lua_raise(L, &err);
}

static int object_attach(lua_State *L)
{
    struct kp_error err;
    bool attached = kp_user_object_attach(check_object(L), check_program(L), &err);
    lua_pushboolean(L, attached);
    return attached || err.errnum == EOPNOTSUPP ? 1 : kp_lua_raise(L, &err);
}

static int object_attach_usdt(lua_State *L)
{
    struct kp_error err;
    return kp_user_object_attach_usdt(check_object(L), check_program(L), luaL_checkint(L, 3),
                                      luaL_checkstring(L, 4), luaL_checkstring(L, 5), &err)
               ? 0
               : kp_lua_raise(L, &err);
}

static int object_detach(lua_State *L)
{
    kp_user_object_detach(check_object(L));
    return 0;
}

static int object_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &OBJECT);
    return 0;
}

static const luaL_Reg METHODS[] = {
    {"programs", object_programs}, {"maps", object_maps},     {"fd", object_fd},
    {"types", object_types},       {"write", object_write},   {"leave_out", object_leave_out},
    {"load", object_load},         {"attach", object_attach}, {"attach_usdt", object_attach_usdt},
    {"detach", object_detach},     {"close", object_close},   {0},
};

static const struct kp_lua_class OBJECT = {"BPF object", release, METHODS};

static int object_open(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    struct kp_user_object **box = kp_lua_new_box(L, &OBJECT);
    *box = KP_NEW(struct kp_user_object);
    struct kp_error err;
    return kp_user_object_open(*box, path, &err) ? 1 : kp_lua_raise(L, &err);
}

int kp_bind_user_object(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"open", object_open}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
