#include "script/source_box.h"
#include "script/target_box.h"
#include "sources/count/open.h"

static void release(void *plan)
{
    kp_count_plan_free(plan);
}

static const struct kp_lua_class PLAN = {.name = "counting plan", .release = release};

static void push_refusal(lua_State *L, const struct kp_error *refusal)
{
    lua_newtable(L);
    kp_lua_set_text(L, "code", kp_error_code_name(refusal->code));
    kp_lua_set_text(L, "cause", refusal->message);
    kp_lua_set_text(L, "remedy", refusal->remedy[0] ? refusal->remedy : NULL);
}

static void push_findings(lua_State *L, const struct kp_count_plan *plan)
{
    lua_newtable(L);
    kp_lua_set_boolean(L, "user_only", plan->user_only);
    kp_lua_set_boolean(L, "split", plan->split);
    lua_newtable(L);
    KP_VEC_EACH (counted, &plan->counted) {
        if (counted->refusal) {
            push_refusal(L, counted->refusal);
            lua_setfield(L, -2, counted->column);
        }
    }
    lua_setfield(L, -2, "refusals");
}

static unsigned check_per(lua_State *L, int index)
{
    static const char *const KEYS[] = {"cpu",     "core",   "socket",  "node", "thread",
                                       "process", "cgroup", "cluster", NULL};
    unsigned per = 0;
    luaL_checktype(L, index, LUA_TTABLE);
    for (int i = 1; i <= (int)lua_objlen(L, index); i++) {
        lua_rawgeti(L, index, i);
        per |= 1U << luaL_checkoption(L, -1, NULL, KEYS);
        lua_pop(L, 1);
    }
    return per;
}

static int count_plan(lua_State *L)
{
    static const char *const GROUPINGS[] = {"leads", "joins", "joins_if_fit", NULL};
    struct kp_target *target = kp_lua_check_target_of_events(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    unsigned per = check_per(L, 3);
    luaL_checktype(L, 4, LUA_TTABLE);

    struct kp_count_plan **box = kp_lua_new_box(L, &PLAN);
    struct kp_count_plan *plan = *box = kp_count_plan_new(target);
    plan->per = per;
    plan->every_ns = (uint64_t)kp_lua_get_number(L, 4, "every", 0);
    plan->memory = (size_t)kp_lua_get_number(L, 4, "memory", 0);
    plan->paused = kp_lua_get_boolean(L, 4, "paused");

    struct kp_error err = {0};
    bool ok = true;
    for (int i = 1; ok && i <= (int)lua_objlen(L, 2); i++) {
        lua_rawgeti(L, 2, i);
        luaL_checktype(L, -1, LUA_TTABLE);
        for (int field = 1; field <= 3; field++)
            lua_rawgeti(L, -field, field);
        ok = kp_count_plan_add(plan, luaL_checkstring(L, -3), luaL_checkstring(L, -2),
                               luaL_checkoption(L, -1, NULL, GROUPINGS), &err);
        lua_pop(L, 4);
    }
    if (!ok || !kp_count_plan_settle(plan, &err)) {
        kp_count_plan_end_trials(plan);
        return kp_lua_raise(L, &err);
    }
    push_findings(L, plan);
    return 2;
}

static int count_open(lua_State *L)
{
    static const char *const METHODS[] = {"best", "perf", "bpf", NULL};
    struct kp_count_plan *plan = kp_lua_check_box(L, 1, &PLAN);
    enum kp_count_method method = luaL_checkoption(L, 2, "best", METHODS);
    struct kp_source **box = kp_lua_new_source(L);
    *(void **)lua_touserdata(L, 1) = NULL;
    struct kp_error err = {0};
    *box = kp_count_open(plan, &method, &err);
    if (!*box)
        return kp_lua_raise(L, &err);
    lua_pushstring(L, METHODS[method]);
    return 2;
}

static int count_roots(lua_State *L)
{
    const struct kp_target *target = kp_lua_check_target(L, 1);
    lua_newtable(L);
    for (size_t i = 0; i < target->roots.count; i++) {
        lua_pushinteger(L, target->roots.items[i].pid);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

int kp_bind_count(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"plan", count_plan},
        {"open", count_open},
        {"roots", count_roots},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
