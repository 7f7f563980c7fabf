// The head of an HTTP request.
#include "script/binding.h"

#include <http_parser.h>

struct head {
    const char *target;
    size_t target_size;
    bool complete;
};

static int on_target(http_parser *parser, const char *at, size_t size)
{
    *(struct head *)parser->data = (struct head){at, size, false};
    return 0;
}

static int on_head_complete(http_parser *parser)
{
    ((struct head *)parser->data)->complete = true;
    http_parser_pause(parser, true);
    return 0;
}

static void set_part(lua_State *L, const char *name, const char *target,
                     const struct http_parser_url *url, enum http_parser_url_fields part)
{
    lua_pushlstring(L, target + url->field_data[part].off, url->field_data[part].len);
    lua_setfield(L, -2, name);
}

static int parse(lua_State *L)
{
    static const http_parser_settings settings = {.on_url = on_target,
                                                  .on_headers_complete = on_head_complete};
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    struct head head = {0};
    http_parser parser = {.data = &head};
    http_parser_init(&parser, HTTP_REQUEST);
    http_parser_execute(&parser, &settings, bytes, size);
    if (!head.complete && parser.http_errno == HPE_OK)
        return 0;
    struct http_parser_url url = {0};
    if (!head.complete || http_parser_parse_url(head.target, head.target_size, false, &url) != 0) {
        lua_pushboolean(L, false);
        return 1;
    }
    lua_newtable(L);
    kp_lua_set_text(L, "method", http_method_str(parser.method));
    set_part(L, "path", head.target, &url, UF_PATH);
    set_part(L, "query", head.target, &url, UF_QUERY);
    return 1;
}

int kp_bind_http(lua_State *L)
{
    static const luaL_Reg functions[] = {{"parse", parse}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
