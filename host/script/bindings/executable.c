#include "bpf/executable.h"

#include "base/sysfs.h"
#include "bpf/call_sites.h"
#include "runtime/go/build.h"
#include "script/types_box.h"
#include "symbol/names.h"
#include "symbol/object/object.h"
#include "symbol/paths.h"

#include <unistd.h>

#define MAX_CACHE_BYTES (16 << 20)

static void release(void *executable)
{
    kp_executable_free(executable);
}

static struct kp_executable *check_executable(lua_State *L);

static uint64_t check_number(lua_State *L, int index)
{
    double number = luaL_checknumber(L, index);
    return number >= 0 && number < 0x1p63 ? (uint64_t)number : 0;
}

static void push_symbol(lua_State *L, const struct kp_symbol *symbol)
{
    lua_createtable(L, 0, 6);
    kp_lua_set_text(L, "name", symbol->demangled);
    kp_lua_set_text(L, "symbol", symbol->name);
    kp_lua_set_number(L, "vaddr", (double)symbol->start);
    kp_lua_set_number(L, "size", symbol->size);
    kp_lua_set_boolean(L, "is_indirect", symbol->is_indirect);
    kp_lua_set_boolean(L, "is_plt", symbol->is_plt);
}

static void append_symbol(const struct kp_symbol *symbol, void *L)
{
    push_symbol(L, symbol);
    kp_lua_append(L);
}

static int executable_functions(lua_State *L)
{
    struct kp_executable *executable = check_executable(L);
    const char *pattern = luaL_checkstring(L, 2);
    lua_newtable(L);
    kp_executable_functions(executable, pattern, append_symbol, L);
    return 1;
}

static int executable_function_at(lua_State *L)
{
    struct kp_executable *executable = check_executable(L);
    uint64_t vaddr = check_number(L, 2), start, end;
    const struct kp_symbol *symbol =
        kp_symtab_at(kp_module_symtab(executable->module), vaddr, false);
    if (symbol && symbol->size > 0)
        push_symbol(L, symbol);
    else if (kp_executable_extent(executable, vaddr, &start, &end))
        push_symbol(L, &(struct kp_symbol){.start = start, .size = (uint32_t)(end - start)});
    else
        lua_pushnil(L);
    return 1;
}

static int executable_types(lua_State *L)
{
    kp_lua_push_types(L, check_executable(L)->module);
    return 1;
}

static int executable_variable(lua_State *L)
{
    struct kp_symtab *symtab = kp_module_symtab(check_executable(L)->module);
    const struct kp_symbol *symbol = kp_symtab_find(symtab, luaL_checkstring(L, 2));
    lua_pushnumber(L, symbol ? (double)symbol->start : 0);
    return symbol != NULL;
}

static int executable_pick(lua_State *L)
{
    uint64_t vaddr = 0;
    bool found = kp_executable_pick(check_executable(L), luaL_checkstring(L, 2), &vaddr);
    lua_pushnumber(L, (double)vaddr);
    return found;
}

static int executable_offset(lua_State *L)
{
    struct kp_executable *executable = check_executable(L);
    uint64_t offset = 0;
    bool found = kp_module_offset(executable->module, check_number(L, 2), &offset);
    lua_pushnumber(L, (double)offset);
    return found && offset < executable->binary->size;
}

static int executable_bytes(lua_State *L)
{
    char bytes[4];
    if (!kp_module_read(check_executable(L)->module, check_number(L, 2), bytes, sizeof(bytes)))
        return 0;
    lua_pushlstring(L, bytes, sizeof(bytes));
    return 1;
}

static int executable_has_frame(lua_State *L)
{
    bool has_frame = false;
    bool known = kp_executable_has_frame(check_executable(L), check_number(L, 2), &has_frame);
    lua_pushboolean(L, has_frame);
    return known;
}

static int executable_is_stub(lua_State *L)
{
    lua_pushboolean(L, kp_executable_is_stub(check_executable(L), check_number(L, 2)));
    return 1;
}

static void free_instructions(kp_instructions *instructions)
{
    KP_VEC_FREE(instructions);
}

static int executable_decode(lua_State *L)
{
    static const char *const FLOWS[] = {
        [KP_FLOW_NEXT] = "next", [KP_FLOW_CALL] = "call",     [KP_FLOW_RETURN] = "return",
        [KP_FLOW_JUMP] = "jump", [KP_FLOW_BRANCH] = "branch", [KP_FLOW_UNKNOWN] = "unknown",
    };
    KP_CLEANUP(free_instructions) kp_instructions instructions = {0};
    struct kp_error err;
    if (!kp_executable_decode(check_executable(L), check_number(L, 2), check_number(L, 3),
                              &instructions, &err))
        return kp_lua_raise(L, &err);
    lua_createtable(L, (int)instructions.count, 0);
    KP_VEC_EACH (instruction, &instructions) {
        lua_createtable(L, 0, 4);
        kp_lua_set_number(L, "vaddr", (double)instruction->address);
        kp_lua_set_text(L, "flow", FLOWS[instruction->flow]);
        kp_lua_set_text(L, "text", instruction->text);
        if (instruction->destination)
            kp_lua_set_number(L, "destination", (double)instruction->destination);
        kp_lua_append(L);
    }
    return 1;
}

static void append_usdt(const struct kp_usdt *usdt, void *L)
{
    lua_newtable(L);
    kp_lua_set_text(L, "provider", usdt->provider);
    kp_lua_set_text(L, "name", usdt->name);
    kp_lua_set_text(L, "arguments", usdt->arguments);
    kp_lua_set_number(L, "vaddr", (double)usdt->vaddr);
    if (usdt->semaphore_vaddr)
        kp_lua_set_number(L, "semaphore", (double)usdt->semaphore_vaddr);
    kp_lua_append(L);
}

static int executable_usdts(lua_State *L)
{
    const struct kp_executable *executable = check_executable(L);
    lua_newtable(L);
    kp_executable_usdts(executable, append_usdt, L);
    return 1;
}

static void push_call_site(uint64_t vaddr, void *context)
{
    lua_State *L = context;
    lua_pushnumber(L, (double)vaddr);
    kp_lua_append(L);
}

static int executable_calls_to(lua_State *L)
{
    const struct kp_executable *executable = check_executable(L);
    luaL_checktype(L, 2, LUA_TTABLE);
    KP_CLEANUP(kp_map_free) struct kp_map entries = {0};
    for (int i = (int)lua_objlen(L, 2); i > 0; i--) {
        lua_rawgeti(L, 2, i);
        kp_map_put(&entries, check_number(L, -1));
        lua_pop(L, 1);
    }
    lua_newtable(L);
    kp_call_sites_find(executable, &entries, push_call_site, L);
    return 1;
}

static int executable_facts(lua_State *L)
{
    const struct kp_executable *executable = check_executable(L);
    lua_newtable(L);
    kp_lua_set_number(L, "fd", executable->fd);
    kp_lua_set_boolean(L, "is_dynamic", kp_binary_section(executable->binary, ".interp", NULL));
    kp_lua_set_boolean(L, "is_go", kp_executable_is_go(executable));
    return 1;
}

static int executable_go_version(lua_State *L)
{
    lua_pushnumber(L, kp_go_version(check_executable(L)->binary));
    return 1;
}

static int executable_go_wait_reasons(lua_State *L)
{
    char reasons[KP_GO_WAIT_REASONS][KP_GO_TEXT_BYTES];
    size_t count = kp_go_wait_reasons(check_executable(L)->binary, reasons);
    lua_newtable(L);
    for (size_t i = 0; i < count; i++) {
        lua_pushstring(L, reasons[i]);
        lua_rawseti(L, -2, (int)i);
    }
    return 1;
}

static const luaL_Reg METHODS[] = {
    {"go_version", executable_go_version},
    {"go_wait_reasons", executable_go_wait_reasons},
    {"functions", executable_functions},
    {"function_at", executable_function_at},
    {"variable", executable_variable},
    {"types", executable_types},
    {"pick", executable_pick},
    {"offset", executable_offset},
    {"bytes", executable_bytes},
    {"has_frame", executable_has_frame},
    {"is_stub", executable_is_stub},
    {"decode", executable_decode},
    {"usdts", executable_usdts},
    {"facts", executable_facts},
    {"calls_to", executable_calls_to},
    {0},
};

static const struct kp_lua_class EXECUTABLE = {"executable", release, METHODS};

static struct kp_executable *check_executable(lua_State *L)
{
    return kp_lua_check_box(L, 1, &EXECUTABLE);
}

// An estimate: its symbols are read later.
#define TYPICAL_BYTES (1 << 20)

static int executable_open(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    pid_t pid = luaL_optint(L, 2, 0);
    struct kp_executable **box = kp_lua_new_box(L, &EXECUTABLE);
    struct kp_error err;
    *box = kp_executable_open(path, pid, luaL_optstring(L, 3, NULL), &err);
    if (!*box)
        return kp_lua_raise(L, &err);
    kp_lua_account(L, TYPICAL_BYTES);
    return 1;
}

static int library_cache(lua_State *L)
{
    KP_AUTO_CLOSE int root = kp_path_locate_in_proc(luaL_optint(L, 1, getpid()), "root");
    KP_AUTO_CLOSE int fd = root < 0 ? -1 : kp_path_open(root, "/etc/ld.so.cache");
    size_t size = 0;
    KP_AUTO_FREE char *bytes = kp_path_read(fd, MAX_CACHE_BYTES, &size);
    lua_pushlstring(L, bytes ? bytes : "", size);
    return 1;
}

int kp_bind_executable(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"open", executable_open}, {"library_cache", library_cache}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
