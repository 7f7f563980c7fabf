// A .db file. Half of its reader is Lua, so this holds a Lua state.
#include "fuzz.h"
#include "script/modules.h"

#include <lauxlib.h>
#include <lualib.h>

static const char READ_ALL[] =
    "local schema, reader = require('kperf.internal.table.schema')\n"
    "local ok, err = pcall(function(path)\n"
    "  reader = require('kperf.internal.recording.db').open(path)\n"
    "  reader:info()\n"
    "  for _, name in ipairs(reader:names()) do\n"
    "    reader:cursor(name):next(3)\n"
    "    local rows = reader:table(name)\n"
    "    for column in pairs(schema.of(rows).known) do\n"
    "      for row in rows:rows() do tostring(row[column]) end\n"
    "    end\n"
    "  end\n"
    "end, ...)\n"
    "if reader then reader:close() end\n"
    "collectgarbage()\n"
    "if not ok and err.code ~= 'format' then error(tostring(err), 0) end\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static lua_State *L;
    if (!L) {
        L = luaL_newstate();
        luaL_openlibs(L);
        kp_lua_add_modules(L);
        REQUIRE(luaL_loadstring(L, READ_ALL) == 0);
    }
    lua_pushvalue(L, -1);
    lua_pushstring(L, fuzz_file(data, size));
    if (lua_pcall(L, 1, 0, 0) != 0) {
        printf("not a format error: %s\n", lua_tostring(L, -1));
        fflush(stdout);
        abort();
    }
    return 0;
}
