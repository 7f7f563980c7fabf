#include "bpf/kernel_types.h"
#include "script/binding.h"

#include <bpf/btf.h>

static void release(void *types)
{
    kp_kernel_types_close(types);
    free(types);
}

static const struct kp_lua_class TYPES = {"kernel's types", release, NULL};

static struct kp_kernel_types *push_types(lua_State *L)
{
    struct kp_kernel_types **box = kp_lua_new_box(L, &TYPES);
    *box = KP_NEW(struct kp_kernel_types);
    return *box;
}

static struct kp_kernel_types *kernel_types(lua_State *L)
{
    struct kp_kernel_types **box = lua_touserdata(L, lua_upvalueindex(1));
    struct kp_error err;
    if (!kp_kernel_types_read(*box, &err))
        kp_lua_raise(L, &err);
    return *box;
}

static const char *kind_name(const struct btf_type *type)
{
    static const char *const NAMES[] = {
        [BTF_KIND_INT] = "int",
        [BTF_KIND_PTR] = "pointer",
        [BTF_KIND_ARRAY] = "array",
        [BTF_KIND_STRUCT] = "struct",
        [BTF_KIND_UNION] = "union",
        [BTF_KIND_ENUM] = "enum",
        [BTF_KIND_ENUM64] = "enum",
        [BTF_KIND_FWD] = "forward",
        [BTF_KIND_TYPEDEF] = "typedef",
        [BTF_KIND_FUNC] = "func",
        [BTF_KIND_FUNC_PROTO] = "prototype",
    };
    size_t kind = btf_kind(type);
    return btf_is_mod(type)                        ? "qualifier"
           : kind < KP_COUNT(NAMES) && NAMES[kind] ? NAMES[kind]
                                                   : "other";
}

// The next type after `id` that has the kind, and the name or its start, in arguments 1 and 2.
static kp_type_id next_match(lua_State *L, kp_type_id id, bool whole_name, const char **name)
{
    size_t length;
    const char *kind = luaL_checkstring(L, 1);
    const char *start = luaL_checklstring(L, 2, &length);
    struct kp_kernel_types *types = kernel_types(L);
    while ((id = kp_kernel_types_next(types, id))) {
        const struct btf *btf = kp_kernel_types_holder(types, id);
        const struct btf_type *type = btf__type_by_id(btf, (uint32_t)id);
        if (!type->name_off || strcmp(kind_name(type), kind) != 0)
            continue;
        *name = btf__name_by_offset(btf, type->name_off);
        if (strncmp(*name, start, length + whole_name) == 0)
            break;
    }
    return id;
}

static int btf_find(lua_State *L)
{
    const char *name;
    kp_type_id id = next_match(L, 0, true, &name);
    lua_pushnumber(L, (double)id);
    return id != 0;
}

static int btf_names(lua_State *L)
{
    lua_settop(L, 2);
    lua_newtable(L);
    const char *name;
    int count = 0;
    for (kp_type_id id = 0; (id = next_match(L, id, false, &name));) {
        lua_pushstring(L, name);
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

// A member, a parameter or an enum's constant. Gives the number of its type.
static uint32_t push_part(lua_State *L, const struct btf *btf, const struct btf_type *type,
                          uint32_t i)
{
    uint32_t name_offset;
    uint32_t number = 0;
    lua_newtable(L);
    if (btf_is_composite(type)) {
        name_offset = btf_members(type)[i].name_off;
        number = btf_members(type)[i].type;
        kp_lua_set_number(L, "bit_offset", btf_member_bit_offset(type, i));
        kp_lua_set_number(L, "bits", btf_member_bitfield_size(type, i));
    } else if (btf_is_func_proto(type)) {
        name_offset = btf_params(type)[i].name_off;
        number = btf_params(type)[i].type;
    } else if (btf_is_enum(type)) {
        name_offset = btf_enum(type)[i].name_off;
        kp_lua_set_number(L, "value", btf_enum(type)[i].val);
    } else {
        name_offset = btf_enum64(type)[i].name_off;
        kp_lua_set_number(L, "value", (double)(int64_t)btf_enum64_value(btf_enum64(type) + i));
    }
    kp_lua_set_text(L, "name", btf__name_by_offset(btf, name_offset));
    return number;
}

static int btf_describe(lua_State *L)
{
    const struct kp_kernel_types *types = kernel_types(L);
    kp_type_id id = 0;
    const struct btf *btf = kp_lua_to_address(L, 1, &id) ? kp_kernel_types_holder(types, id) : NULL;
    luaL_argcheck(L, btf, 1, "no such type");
    const struct btf_type *type = btf__type_by_id(btf, (uint32_t)id);
    uint32_t inner = btf_is_array(type) ? btf_array(type)->type : type->type;
    int64_t size = btf__resolve_size(btf, (uint32_t)id);
    lua_newtable(L);
    kp_lua_set_text(L, "kind", kind_name(type));
    kp_lua_set_text(L, "name", btf__name_by_offset(btf, type->name_off));
    kp_lua_set_text(L, "module", id >> 32 ? types->modules.items[(id >> 32) - 1].name : NULL);
    kp_lua_set_number(L, "size", (double)KP_MAX(size, 0));
    kp_lua_set_number(L, "type", (double)kp_kernel_types_follow(types, id, inner));
    kp_lua_set_number(L, "count", btf_is_array(type) ? btf_array(type)->nelems : 0);
    kp_lua_set_boolean(
        L, "signed", btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED : btf_kflag(type));
    bool has_parts = btf_is_composite(type) || btf_is_func_proto(type) || btf_is_any_enum(type);
    for (uint32_t i = 0; has_parts && i < btf_vlen(type); i++) {
        uint32_t number = push_part(L, btf, type, i);
        kp_lua_set_number(L, "type", (double)kp_kernel_types_follow(types, id, number));
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

static const luaL_Reg FUNCTIONS[] = {
    {"find", btf_find}, {"names", btf_names}, {"describe", btf_describe}, {0}};

static int btf_parse(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    lua_newtable(L);
    struct kp_kernel_types *types = push_types(L);
    *types = (struct kp_kernel_types){.kernel = btf__new(bytes, (uint32_t)size), .is_alone = true};
    luaL_argcheck(L, types->kernel, 1, "not BTF");
    luaL_setfuncs(L, FUNCTIONS, 1);
    return 1;
}

int kp_bind_btf(lua_State *L)
{
    lua_newtable(L);
    push_types(L);
    luaL_setfuncs(L, FUNCTIONS, 1);
    lua_pushcfunction(L, btf_parse);
    lua_setfield(L, -2, "parse");
    return 1;
}
