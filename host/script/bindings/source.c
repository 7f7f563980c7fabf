#include "collect/collector.h"
#include "resolve/resolver.h"
#include "script/source_box.h"
#include "script/table_box.h"
#include "script/target_box.h"

static struct kp_source *check_source(lua_State *L);

static int source_pump(lua_State *L)
{
    struct kp_source *source = check_source(L);
    source->ops->pump(source);
    return 0;
}

static int source_catch_up(lua_State *L)
{
    struct kp_source *source = check_source(L);
    source->ops->catch_up(source, (uint64_t)luaL_checknumber(L, 2));
    return 0;
}

static int source_read(lua_State *L)
{
    struct kp_source *source = check_source(L);
    kp_lua_push_table(L, source->ops->read(source, lua_toboolean(L, 2)));
    return 1;
}

static int source_enable(lua_State *L)
{
    struct kp_source *source = check_source(L);
    struct kp_error err;
    return source->ops->enable(source, lua_toboolean(L, 2), &err) ? 0 : kp_lua_raise(L, &err);
}

static int source_end_at(lua_State *L)
{
    struct kp_source *source = check_source(L);
    uint64_t end_ns = (uint64_t)luaL_checknumber(L, 2);
    if (!source->end_ns || end_ns < source->end_ns)
        source->end_ns = end_ns;
    return 0;
}

static int source_hurry(lua_State *L)
{
    struct kp_source *source = check_source(L);
    if (source->feed)
        source->feed->urgent = lua_toboolean(L, 2);
    return 0;
}

static int source_add_target(lua_State *L)
{
    struct kp_resolver *resolver = check_source(L)->resolver;
    struct kp_error err;
    return !resolver || kp_resolver_add_target(resolver, kp_lua_check_target(L, 2), &err)
               ? 0
               : kp_lua_raise(L, &err);
}

static int source_end_target(lua_State *L)
{
    struct kp_resolver *resolver = check_source(L)->resolver;
    if (resolver)
        kp_resolver_end_target(resolver, kp_lua_check_target(L, 2));
    return 0;
}

static int source_stop(lua_State *L)
{
    struct kp_source *source = check_source(L);
    source->ops->stop(source);
    return 0;
}

static int source_stats(lua_State *L)
{
    struct kp_source *source = check_source(L);
    lua_newtable(L);
    source->ops->stats(source, kp_lua_set_stat, L);
    return 1;
}

static void release(void *object)
{
    struct kp_source *source = object;
    source->ops->free(source);
}

static int source_close(lua_State *L);

static const luaL_Reg METHODS[] = {
    {"pump", source_pump},
    {"catch_up", source_catch_up},
    {"read", source_read},
    {"enable", source_enable},
    {"end_at", source_end_at},
    {"stop", source_stop},
    {"stats", source_stats},
    {"close", source_close},
    {"hurry", source_hurry},
    {"add_target", source_add_target},
    {"end_target", source_end_target},
    {0},
};

static const struct kp_lua_class SOURCE = {"source", release, METHODS};

static struct kp_source *check_source(lua_State *L)
{
    return kp_lua_check_box(L, 1, &SOURCE);
}

static int source_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &SOURCE);
    return 0;
}

struct kp_source **kp_lua_new_source(lua_State *L)
{
    return kp_lua_new_box(L, &SOURCE);
}

struct kp_source *kp_lua_take_source(lua_State *L, int index)
{
    struct kp_source *source = kp_lua_check_box(L, index, &SOURCE);
    *(struct kp_source **)lua_touserdata(L, index) = NULL;
    return source;
}

static int collector_fd(lua_State *L)
{
    lua_pushinteger(L, kp_collector_fd());
    return kp_collector_fd() >= 0;
}

static int acknowledge(lua_State *L)
{
    (void)L;
    kp_collector_acknowledge();
    return 0;
}

int kp_bind_source(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"collector_fd", collector_fd},
        {"acknowledge", acknowledge},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
