// The running kernel's types. They are read at the first call, and kept.
#include "script/binding.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>

#define PATH "/sys/kernel/btf/vmlinux"

static void release(void *btf)
{
    btf__free(btf);
}

static const struct kp_lua_class TYPES = {"kernel's types", release, NULL};

static const struct btf *kernel_types(lua_State *L)
{
    struct btf **box = lua_touserdata(L, lua_upvalueindex(1));
    if (*box)
        return *box;
    libbpf_set_print(NULL);
    *box = btf__parse_raw(PATH);
    if (!*box) {
        struct kp_error err;
        kp_fail_errno(&err, errno, "cannot read the kernel's types from " PATH);
        err.code = KP_ERROR_UNSUPPORTED;
        kp_error_advise(&err, "it needs a kernel with CONFIG_DEBUG_INFO_BTF");
        kp_lua_raise(L, &err);
    }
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

// The id of the next type after `id` that has the kind and the start of a name in arguments 1
// and 2.
static uint32_t next_match(lua_State *L, const struct btf *btf, uint32_t id, bool whole_name)
{
    size_t length;
    const char *kind = luaL_checkstring(L, 1);
    const char *start = luaL_checklstring(L, 2, &length);
    for (uint32_t count = btf__type_cnt(btf); ++id < count;) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        if (type->name_off && strcmp(kind_name(type), kind) == 0 &&
            strncmp(btf__name_by_offset(btf, type->name_off), start, length + whole_name) == 0)
            return id;
    }
    return 0;
}

static int btf_find(lua_State *L)
{
    uint32_t id = next_match(L, kernel_types(L), 0, true);
    lua_pushinteger(L, id);
    return id != 0;
}

static int btf_names(lua_State *L)
{
    const struct btf *btf = kernel_types(L);
    lua_settop(L, 2);
    lua_newtable(L);
    int count = 0;
    for (uint32_t id = 0; (id = next_match(L, btf, id, false));) {
        lua_pushstring(L, btf__name_by_offset(btf, btf__type_by_id(btf, id)->name_off));
        lua_rawseti(L, -2, ++count);
    }
    return 1;
}

// A member, a parameter or an enum's constant.
static void push_part(lua_State *L, const struct btf *btf, const struct btf_type *type, uint32_t i)
{
    uint32_t name_offset;
    lua_newtable(L);
    if (btf_is_composite(type)) {
        name_offset = btf_members(type)[i].name_off;
        kp_lua_set_number(L, "type", btf_members(type)[i].type);
        kp_lua_set_number(L, "bit_offset", btf_member_bit_offset(type, i));
        kp_lua_set_number(L, "bits", btf_member_bitfield_size(type, i));
    } else if (btf_is_func_proto(type)) {
        name_offset = btf_params(type)[i].name_off;
        kp_lua_set_number(L, "type", btf_params(type)[i].type);
    } else if (btf_is_enum(type)) {
        name_offset = btf_enum(type)[i].name_off;
        kp_lua_set_number(L, "value", btf_enum(type)[i].val);
    } else {
        name_offset = btf_enum64(type)[i].name_off;
        kp_lua_set_number(L, "value", (double)(int64_t)btf_enum64_value(btf_enum64(type) + i));
    }
    kp_lua_set_text(L, "name", btf__name_by_offset(btf, name_offset));
}

static int btf_describe(lua_State *L)
{
    const struct btf *btf = kernel_types(L);
    uint32_t id = (uint32_t)luaL_checkinteger(L, 1);
    const struct btf_type *type = btf__type_by_id(btf, id);
    luaL_argcheck(L, type, 1, "no such type");
    lua_newtable(L);
    kp_lua_set_text(L, "kind", kind_name(type));
    kp_lua_set_text(L, "name", btf__name_by_offset(btf, type->name_off));
    kp_lua_set_number(L, "size", (double)KP_MAX(btf__resolve_size(btf, id), 0));
    kp_lua_set_number(L, "type", btf_is_array(type) ? btf_array(type)->type : type->type);
    kp_lua_set_number(L, "count", btf_is_array(type) ? btf_array(type)->nelems : 0);
    kp_lua_set_boolean(
        L, "signed", btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED : btf_kflag(type));
    bool has_parts = btf_is_composite(type) || btf_is_func_proto(type) || btf_is_any_enum(type);
    for (uint32_t i = 0; has_parts && i < btf_vlen(type); i++) {
        push_part(L, btf, type, i);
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
    struct btf **box = kp_lua_new_box(L, &TYPES);
    *box = btf__new(bytes, (uint32_t)size);
    luaL_argcheck(L, *box, 1, "not BTF");
    luaL_setfuncs(L, FUNCTIONS, 1);
    return 1;
}

int kp_bind_btf(lua_State *L)
{
    lua_newtable(L);
    kp_lua_new_box(L, &TYPES);
    luaL_setfuncs(L, FUNCTIONS, 1);
    lua_pushcfunction(L, btf_parse);
    lua_setfield(L, -2, "parse");
    return 1;
}
