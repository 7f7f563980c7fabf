// Takes the place of LuaJIT's luaL_newstate in kperf-lua-malloc. LuaJIT's own allocator carves
// Lua's objects out of large mappings, where valgrind cannot tell a freed one from a live one.
#include <lauxlib.h>
#include <stdlib.h>

static void *allocate(void *context, void *block, size_t old_size, size_t size)
{
    (void)context, (void)old_size;
    if (size > 0)
        return realloc(block, size);
    free(block);
    return NULL;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses the name
lua_State *__wrap_luaL_newstate(void);

lua_State *__wrap_luaL_newstate(void)
{
    return lua_newstate(allocate, NULL);
}
// NOLINTEND(bugprone-reserved-identifier)
