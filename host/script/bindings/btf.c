// The one view of types that Lua has: those of the kernel, of a BPF object and of an ELF file.
#include "bpf/kernel_types.h"
#include "script/types_box.h"
#include "symbol/cfi/frame.h"
#include "symbol/dwarf/sites.h"
#include "symbol/dwarf/types.h"
#include "symbol/dwarf/variables.h"
#include "symbol/names.h"
#include "symbol/object/object.h"

struct view {
    struct kp_module *module; // or else:
    struct kp_kernel_types btf;
};

static void release(void *object)
{
    struct view *view = object;
    kp_module_release(view->module);
    kp_kernel_types_close(&view->btf);
    free(view);
}

static const struct kp_lua_class TYPES = {"types", release, NULL};

static struct view *own_view(lua_State *L)
{
    return *(struct view **)lua_touserdata(L, lua_upvalueindex(1));
}

static struct kp_types *own_types(lua_State *L)
{
    struct view *view = own_view(L);
    struct kp_error err;
    if (!view->module && !kp_kernel_types_read(&view->btf, &err))
        kp_lua_raise(L, &err);
    return view->module ? kp_module_types(view->module) : &view->btf.model;
}

static const char *const KINDS[KP_CTYPE_KINDS + 1] = {
    [KP_CTYPE_OTHER] = "other",         [KP_CTYPE_INTEGER] = "int",
    [KP_CTYPE_FLOAT] = "float",         [KP_CTYPE_ENUM] = "enum",
    [KP_CTYPE_POINTER] = "pointer",     [KP_CTYPE_ARRAY] = "array",
    [KP_CTYPE_STRUCT] = "struct",       [KP_CTYPE_UNION] = "union",
    [KP_CTYPE_FORWARD] = "forward",     [KP_CTYPE_TYPEDEF] = "typedef",
    [KP_CTYPE_QUALIFIER] = "qualifier", [KP_CTYPE_FUNCTION] = "func",
    [KP_CTYPE_PROTOTYPE] = "prototype",
};

static enum kp_ctype_kind check_kind(lua_State *L, int index)
{
    return (enum kp_ctype_kind)luaL_checkoption(L, index, NULL, KINDS);
}

static uint64_t check_number(lua_State *L, int index)
{
    uint64_t number = 0;
    luaL_argcheck(L, kp_lua_to_address(L, index, &number), index, "not a whole number");
    return number;
}

static int types_find(lua_State *L)
{
    struct kp_types *types = own_types(L);
    bool is_unique;
    kp_type_id id =
        types->reader->find(types, check_kind(L, 1), luaL_checkstring(L, 2), &is_unique);
    lua_pushnumber(L, (double)id);
    return id != 0;
}

static bool append_name(kp_type_id id, const char *name, void *L)
{
    (void)id;
    lua_pushstring(L, name);
    kp_lua_append(L);
    return true;
}

static int types_names(lua_State *L)
{
    struct kp_types *types = own_types(L);
    enum kp_ctype_kind kind = check_kind(L, 1);
    const char *prefix = luaL_checkstring(L, 2);
    lua_newtable(L);
    types->reader->each(types, kind, prefix, append_name, L);
    return 1;
}

static int types_describe(lua_State *L)
{
    const struct kp_ctype *type = kp_types_get(own_types(L), check_number(L, 1));
    lua_newtable(L);
    kp_lua_set_text(L, "kind", KINDS[type->kind]);
    kp_lua_set_text(L, "name", type->name);
    kp_lua_set_text(L, "keyword", type->keyword);
    kp_lua_set_text(L, "module", type->module);
    kp_lua_set_number(L, "size", (double)type->size);
    kp_lua_set_number(L, "type", (double)type->target);
    kp_lua_set_number(L, "count", (double)type->count);
    kp_lua_set_boolean(L, "signed", type->is_signed);
    kp_lua_set_boolean(L, "boolean", type->is_boolean);
    KP_VEC_EACH (member, &type->members) {
        lua_newtable(L);
        kp_lua_set_text(L, "name", member->name);
        kp_lua_set_number(L, "type", (double)member->type);
        kp_lua_set_number(L, "bit_offset", (double)member->bit_offset);
        kp_lua_set_number(L, "bits", member->bits);
        kp_lua_set_number(L, "value", (double)member->value);
        kp_lua_append(L);
    }
    return 1;
}

static int types_spell(lua_State *L)
{
    lua_pushstring(L, kp_types_spell(own_types(L), check_number(L, 1)));
    return 1;
}

static int types_canonical(lua_State *L)
{
    lua_pushnumber(L, (double)kp_types_canonical(own_types(L), check_number(L, 1)));
    return 1;
}

static int types_global(lua_State *L)
{
    struct kp_global global;
    if (!own_view(L)->module || !kp_dwarf_global(own_types(L), check_number(L, 1), &global))
        return 0;
    lua_newtable(L);
    kp_lua_set_text(L, "name", global.name);
    kp_lua_set_number(L, "type", (double)global.type);
    kp_lua_set_number(L, "vaddr", (double)global.vaddr);
    return 1;
}

// `frame` is NULL if the unwind table does not give the CFA as a register and an offset.
static void append_home(lua_State *L, struct kp_home home, const struct kp_cfi_rule *frame)
{
    static const char *const NAMES[] = {NULL, "register", "memory", "static", "constant"};
    bool has_register = home.kind == KP_HOME_REGISTER || home.kind == KP_HOME_MEMORY;
    if (has_register && home.reg == KP_HOME_CFA) {
        if (!frame)
            return;
        home.reg = frame->base;
        home.offset = (int64_t)((uint64_t)home.offset + (uint64_t)frame->offset);
    }
    lua_newtable(L);
    kp_lua_set_text(L, "kind", NAMES[home.kind]);
    if (has_register)
        kp_lua_set_number(L, "register", home.reg);
    kp_lua_set_number(L, "offset", (double)home.offset);
    if (home.piece_size) {
        kp_lua_set_number(L, "piece_offset", home.piece_offset);
        kp_lua_set_number(L, "piece_size", home.piece_size);
    }
    kp_lua_append(L);
}

static int types_variables(lua_State *L)
{
    struct kp_module *module = own_view(L)->module;
    uint64_t vaddr = check_number(L, 1), offset;
    KP_CLEANUP(kp_subprogram_free) struct kp_subprogram function = {0};
    if (!module || !kp_dwarf_function(own_types(L), vaddr, &function))
        return 0;
    const struct kp_cfi_rule *frame =
        kp_module_offset(module, vaddr, &offset) ? kp_cfi_plain_cfa(module, offset) : NULL;
    lua_newtable(L);
    kp_lua_set_number(L, "entry", (double)function.entry);
    kp_lua_set_number(L, "prologue_end", (double)kp_dwarf_prologue_end(own_types(L), &function));
    kp_lua_set_number(L, "result", (double)function.result);
    size_t next = 0;
    for (size_t i = 0; i < function.variables.count; i++) {
        const struct kp_variable *variable = &function.variables.items[i];
        const struct kp_lexical_scope *scope = &function.scopes.items[variable->scope];
        lua_newtable(L);
        kp_lua_set_text(L, "name", variable->name);
        kp_lua_set_text(L, "func", scope->function);
        kp_lua_set_number(L, "type", (double)variable->type);
        kp_lua_set_number(L, "inlined_depth", scope->inlined_depth);
        kp_lua_set_number(L, "scope", variable->scope);
        kp_lua_set_boolean(L, "is_parameter", variable->is_parameter);
        for (; next < function.homes.count && function.homes.items[next].variable == i; next++) {
            struct kp_home home = function.homes.items[next];
            if (vaddr >= home.start && vaddr < home.end)
                append_home(L, home, frame);
        }
        if (kp_lexical_scope_holds(&function, scope, vaddr))
            kp_lua_append(L);
        else
            lua_pop(L, 1);
    }
    return 1;
}

static int types_per_cpu_offset(lua_State *L)
{
    uint32_t offset;
    own_types(L);
    if (own_view(L)->module ||
        !kp_kernel_types_per_cpu(&own_view(L)->btf, luaL_checkstring(L, 1), &offset))
        return 0;
    lua_pushnumber(L, offset);
    return 1;
}

static void append_site(uint64_t vaddr, void *L)
{
    lua_pushnumber(L, (double)vaddr);
    kp_lua_append(L);
}

static int types_inlined_calls(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);
    lua_newtable(L);
    if (own_view(L)->module)
        kp_dwarf_inlined_calls(own_types(L), name, append_site, L);
    return 1;
}

static int types_line_sites(lua_State *L)
{
    const char *file = luaL_checkstring(L, 1);
    uint64_t line = check_number(L, 2);
    lua_newtable(L);
    bool may_exist = own_view(L)->module && line <= UINT32_MAX;
    lua_pushnumber(
        L, may_exist ? kp_dwarf_line_sites(own_types(L), file, (unsigned)line, append_site, L) : 0);
    return 2;
}

static struct view *push_view(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"find", types_find},
        {"names", types_names},
        {"describe", types_describe},
        {"spell", types_spell},
        {"canonical", types_canonical},
        {"global", types_global},
        {"variables", types_variables},
        {"inlined_calls", types_inlined_calls},
        {"line_sites", types_line_sites},
        {"per_cpu_offset", types_per_cpu_offset},
        {0},
    };
    lua_newtable(L);
    struct view **box = kp_lua_new_box(L, &TYPES);
    struct view *view = *box = KP_NEW(struct view);
    luaL_setfuncs(L, FUNCTIONS, 1);
    return view;
}

void kp_lua_push_types(lua_State *L, struct kp_module *module)
{
    if (!module || !kp_module_types(module)) {
        lua_pushnil(L);
        return;
    }
    struct view *view = push_view(L);
    view->module = kp_module_retain(module);
}

static int btf_parse(lua_State *L)
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    struct view *view = push_view(L);
    view->btf.is_alone = true;
    luaL_argcheck(L, kp_btf_copy(&view->btf.kernel, bytes, size), 1, "not BTF");
    return 1;
}

int kp_bind_btf(lua_State *L)
{
    push_view(L);
    lua_pushcfunction(L, btf_parse);
    lua_setfield(L, -2, "parse");
    return 1;
}
