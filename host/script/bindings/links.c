#include "bpf/links.h"

#include "bpf/scope.h"
#include "programs/scope.h"
#include "script/target_box.h"

static void release(void *links)
{
    kp_links_close(links);
    free(links);
}

static const struct kp_lua_class LINKS;

static int push_pids(lua_State *L, const kp_pids *pids)
{
    lua_newtable(L);
    for (size_t i = 0; i < pids->count; i++) {
        lua_pushinteger(L, pids->items[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

// The arguments from the third on: a site, a target, a label and a thread.
static struct kp_attach_point check_site(lua_State *L)
{
    static const char *const KINDS[] = {
        [KP_SITE_TRACEPOINT] = "tracepoint", [KP_SITE_RAW] = "raw",     [KP_SITE_KPROBE] = "kprobe",
        [KP_SITE_UPROBE] = "uprobe",         [KP_SITE_EVENT] = "event", NULL,
    };
    luaL_checktype(L, 3, LUA_TTABLE);
    const char *label = luaL_checkstring(L, 5);
    lua_settop(L, 6);
    lua_getfield(L, 3, "kind");
    return (struct kp_attach_point){
        .kind = (enum kp_site_kind)luaL_checkoption(L, -1, NULL, KINDS),
        .label = label,
        .name = kp_lua_get_text(L, 3, "name"),
        .file_fd = (int)kp_lua_get_number(L, 3, "file_fd", -1),
        .offset = (uint64_t)kp_lua_get_number(L, 3, "offset", 0),
        .semaphore_offset = (uint64_t)kp_lua_get_number(L, 3, "semaphore", 0),
        .on_return = kp_lua_get_boolean(L, 3, "on_return"),
        .period = (uint64_t)kp_lua_get_number(L, 3, "period", 0),
        .hz = (uint64_t)kp_lua_get_number(L, 3, "hz", 0),
        .tid = luaL_optint(L, 6, 0),
    };
}

static int links_inherit(lua_State *L)
{
    struct kp_links *links = kp_lua_check_box(L, 1, &LINKS);
    int program_fd = luaL_checkint(L, 2);
    struct kp_attach_point site = check_site(L);
    lua_pushboolean(L, kp_links_inherit(links, program_fd, &site, kp_lua_check_target(L, 4)));
    return 1;
}

static int links_attach(lua_State *L)
{
    struct kp_links *links = kp_lua_check_box(L, 1, &LINKS);
    int program_fd = luaL_checkint(L, 2);
    struct kp_attach_point site = check_site(L);
    const struct kp_target *target = site.kind == KP_SITE_EVENT
                                         ? kp_lua_check_target_of_events(L, 4)
                                         : kp_lua_check_target(L, 4);
    struct kp_error err;
    return kp_links_attach(links, program_fd, &site, target, &err) ? push_pids(L, &links->processes)
                                                                   : kp_lua_raise(L, &err);
}

static int links_is_open(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TUSERDATA);
    lua_pushboolean(L, *(struct kp_links **)lua_touserdata(L, 1) != NULL);
    return 1;
}

static int links_is_inherited(lua_State *L)
{
    const struct kp_links *links = kp_lua_check_box(L, 1, &LINKS);
    lua_pushboolean(L, links->tracepoints.count > 0);
    return 1;
}

static int links_spread(lua_State *L)
{
    struct kp_error err;
    return kp_links_spread(kp_lua_check_box(L, 1, &LINKS), &err) ? 0 : kp_lua_raise(L, &err);
}

static int links_follow_tail_calls(lua_State *L)
{
    int on_entry, on_return;
    struct kp_error err;
    if (!kp_links_follow_tail_calls(kp_lua_check_box(L, 1, &LINKS), luaL_checkint(L, 2), &on_entry,
                                    &on_return, &err))
        return kp_lua_raise(L, &err);
    lua_pushinteger(L, on_entry);
    lua_pushinteger(L, on_return);
    return 2;
}

static int links_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &LINKS);
    return 0;
}

static const luaL_Reg METHODS[] = {{"attach", links_attach},
                                   {"inherit", links_inherit},
                                   {"follow_tail_calls", links_follow_tail_calls},
                                   {"is_open", links_is_open},
                                   {"is_inherited", links_is_inherited},
                                   {"spread", links_spread},
                                   {"close", links_close},
                                   {0}};
static const struct kp_lua_class LINKS = {"set of links", release, METHODS};

static int links_new(lua_State *L)
{
    struct kp_links **box = kp_lua_new_box(L, &LINKS);
    *box = KP_NEW(struct kp_links);
    return 1;
}

static void free_pids(kp_pids *pids)
{
    KP_VEC_FREE(pids);
}

static int target_processes(lua_State *L)
{
    const struct kp_target *target = kp_lua_check_target(L, 1);
    KP_CLEANUP(free_pids) kp_pids pids = {0};
    struct kp_error err;
    if (target->kind != KP_TARGET_MACHINE && !kp_target_processes(target, &pids, &err))
        return kp_lua_raise(L, &err);
    return push_pids(L, &pids);
}

static int target_is_machine(lua_State *L)
{
    lua_pushboolean(L, kp_lua_check_target(L, 1)->kind == KP_TARGET_MACHINE);
    return 1;
}

static int target_bare_execs(lua_State *L)
{
    const struct kp_scope *scope = kp_lua_check_target(L, 1)->scope;
    lua_pushnumber(L, scope ? kp_scope_state(scope)->bare_execs : 0);
    return 1;
}

int kp_bind_links(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"new", links_new},
                                         {"processes", target_processes},
                                         {"is_machine", target_is_machine},
                                         {"bare_execs", target_bare_execs},
                                         {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
