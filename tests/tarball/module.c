// A user's C module, which finds Lua's functions in the host.
struct lua_State;
void lua_pushinteger(struct lua_State *L, long value);

int luaopen_module(struct lua_State *L)
{
    lua_pushinteger(L, 42);
    return 1;
}
