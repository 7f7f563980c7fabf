// The machine code around a Table's addresses, and its source files.
#include "stack/code.h"

#include "base/map.h"
#include "base/sysfs.h"
#include "script/table_box.h"
#include "stack/symbolizer.h"
#include "symbol/paths.h"

static int around(lua_State *L)
{
    KP_AUTO_COLUMN struct kp_column *positions = NULL;
    struct kp_error err;
    struct kp_table *code =
        kp_code_table(kp_lua_check_table(L, 1), luaL_optstring(L, 2, NULL), &positions, &err);
    if (!code)
        return kp_lua_raise(L, &err);
    kp_lua_push_table(L, code);
    kp_lua_push_column(L, "position", kp_column_retain(positions));
    return 2;
}

static int root_at(const struct kp_column *code, size_t row)
{
    const struct kp_module *module =
        kp_stacks_get_location(kp_stacks_of(code->dictionary), kp_column_leaf(code, row).location)
            .module;
    return module ? kp_module_root(module) : KP_OWN_ROOT;
}

static int foreign_files(lua_State *L)
{
    const struct kp_column *code = kp_table_code_column(kp_lua_check_table(L, 1));
    KP_CLEANUP(kp_map_free) struct kp_map seen = {0};
    lua_newtable(L);
    for (size_t row = 0; code && row < code->count; row++) {
        if (root_at(code, row) == KP_OWN_ROOT)
            continue;
        struct kp_stack_node leaf = kp_column_leaf(code, row);
        if (kp_map_put(&seen, kp_hash_add(kp_hash_u64(leaf.location), leaf.ip))->number++)
            continue;
        struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(kp_stacks_of(code->dictionary));
        size_t count;
        uint32_t file = kp_symbolizer_frames(symbolizer, leaf.location, leaf.ip, &count)->file;
        if (file)
            kp_lua_set_number(L, kp_strings_get(kp_symbolizer_strings(symbolizer), file).bytes,
                              (double)row + 1);
    }
    return 1;
}

static int read_file(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    size_t most = (size_t)luaL_checkinteger(L, 2), size = 0;
    int root = KP_OWN_ROOT;
    if (!lua_isnoneornil(L, 4)) {
        const struct kp_column *code = kp_table_code_column(kp_lua_check_table(L, 3));
        size_t row = (size_t)luaL_checkinteger(L, 4) - 1;
        luaL_argcheck(L, code && row < code->count, 4, "no code there");
        root = root_at(code, row);
    }
    KP_AUTO_CLOSE int fd = kp_path_open(root, path);
    KP_AUTO_FREE char *text = kp_path_read(fd, most, &size);
    KP_AUTO_FREE char *real_path = text ? kp_path_of(fd) : NULL;
    if (!real_path)
        return 0;
    lua_pushlstring(L, text, size);
    lua_pushstring(L, real_path);
    return 2;
}

int kp_bind_code(lua_State *L)
{
    static const luaL_Reg functions[] = {{"around", around},
                                         {"foreign_files", foreign_files},
                                         {"read_file", read_file},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
