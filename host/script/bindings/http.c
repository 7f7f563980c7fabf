// The head of an HTTP request.
#include "script/binding.h"

#include <llhttp.h>

struct target {
    const char *start, *end;
};

static int on_target(llhttp_t *parser, const char *at, size_t size)
{
    *(struct target *)parser->data = (struct target){at, at + size};
    return HPE_OK;
}

static int pause_after_head(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

static int parse(lua_State *L)
{
    static const llhttp_settings_t settings = {.on_url = on_target,
                                               .on_headers_complete = pause_after_head};
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    struct target target = {bytes, bytes};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_REQUEST, &settings);
    parser.data = &target;
    llhttp_errno_t status = llhttp_execute(&parser, bytes, size);
    if (status == HPE_OK)
        return 0;
    if (status != HPE_PAUSED) {
        lua_pushboolean(L, false);
        return 1;
    }
    lua_pushstring(L, llhttp_method_name(parser.method));
    lua_pushlstring(L, target.start, (size_t)(target.end - target.start));
    return 2;
}

int kp_bind_http(lua_State *L)
{
    static const luaL_Reg functions[] = {{"parse", parse}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
