// The machine code around a Table's addresses, and its source files.
#include "stack/code.h"

#include "base/map.h"
#include "base/sysfs.h"
#include "script/table_box.h"
#include "stack/symbolizer.h"
#include "symbol/loader/modules.h"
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

static struct kp_location location_at(const struct kp_column *code, size_t row)
{
    return kp_stacks_get_location(kp_stacks_of(code->dictionary),
                                  kp_column_leaf(code, row).location);
}

static int source_files(lua_State *L)
{
    const struct kp_column *code = kp_table_code_column(kp_lua_check_table(L, 1));
    KP_CLEANUP(kp_map_free) struct kp_map addresses = {0};
    KP_CLEANUP(kp_map_free) struct kp_map files = {0};
    lua_newtable(L);
    for (size_t row = 0; code && row < code->count; row++) {
        struct kp_stack_node leaf = kp_column_leaf(code, row);
        if (kp_map_put(&addresses, kp_hash_add(kp_hash_u64(leaf.location), leaf.ip))->number++)
            continue;
        struct kp_symbolizer *symbolizer = kp_stacks_symbolizer(kp_stacks_of(code->dictionary));
        size_t count;
        uint32_t file = kp_symbolizer_frames(symbolizer, leaf.location, leaf.ip, &count)->file;
        uint64_t key = kp_hash_add(kp_hash_u64((uintptr_t)location_at(code, row).module), file);
        if (!file || kp_map_put(&files, key)->number++)
            continue;
        lua_pushstring(L, kp_strings_get(kp_symbolizer_strings(symbolizer), file).bytes);
        lua_rawseti(L, -2, (int)row + 1);
    }
    return 1;
}

// Lends the module that knows how `module` was built: for a stored one its file, if that is here or
// in `directory`, which may be NULL.
static struct kp_module *binary_of(lua_State *L, struct kp_module *module, const char *directory)
{
    struct kp_modules *modules = kp_modules_new_recorded();
    struct kp_error err;
    bool can_search = !directory || kp_modules_search(modules, directory, &err);
    struct kp_module *file = can_search ? kp_modules_file_of(modules, module) : NULL;
    kp_modules_free(modules);
    if (!can_search)
        kp_lua_raise(L, &err);
    return file ? file : module;
}

static int read_source(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1);
    size_t most = (size_t)luaL_checkinteger(L, 2), size = 0;
    const struct kp_column *code = kp_table_code_column(kp_lua_check_table(L, 3));
    size_t row = (size_t)luaL_checkinteger(L, 4) - 1;
    luaL_argcheck(L, code && row < code->count && location_at(code, row).module, 4,
                  "no code there");
    struct kp_location location = location_at(code, row);
    KP_AUTO_CLOSE int fd = kp_path_open(kp_module_root(location.module), path);
    KP_AUTO_FREE char *text = kp_path_read(fd, most, &size);
    KP_AUTO_FREE char *real_path = text ? kp_path_of(fd) : NULL;
    if (!real_path)
        return 0;

    uint64_t offset = kp_column_leaf(code, row).ip - location.bias;
    offset -= location.flags & KP_LOCATION_RETURN ? 1 : 0;
    struct kp_source_frame frames[KP_MAX_INLINE_FRAMES];
    kp_module_frames(binary_of(L, location.module, luaL_optstring(L, 5, NULL)), offset, frames);
    // A recording does not say when a script was loaded.
    if (kp_location_is_script(location) && !frames[0].built)
        return 0;
    lua_pushlstring(L, text, size);
    lua_pushstring(L, real_path);
    if (!frames[0].md5 && !frames[0].built)
        return 2;
    lua_pushboolean(L, kp_source_file_is_current(fd, text, size, frames[0].md5, frames[0].built));
    return 3;
}

int kp_bind_code(lua_State *L)
{
    static const luaL_Reg functions[] = {{"around", around},
                                         {"source_files", source_files},
                                         {"read_source", read_source},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
