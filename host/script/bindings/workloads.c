#include "perf/workloads.h"
#include "script/binding.h"

#include <errno.h>
#include <stdlib.h>

static const struct kp_lua_class CHAIN = {.name = "chain", .release = free};

static uint64_t check_count(lua_State *L, int index)
{
    lua_Integer count = luaL_checkinteger(L, index);
    luaL_argcheck(L, count > 0 && count <= INT32_MAX, index, "out of range");
    return (uint64_t)count;
}

static int touch(lua_State *L)
{
    struct kp_error err;
    return kp_workload_touch(check_count(L, 1), &err) ? 0 : kp_lua_raise(L, &err);
}

static int spin(lua_State *L)
{
    kp_lua_push_address(L, kp_workload_spin(check_count(L, 1)));
    return 1;
}

static int chain(lua_State *L)
{
    size_t links = check_count(L, 1), stride_bytes = check_count(L, 2);
    luaL_argcheck(L, stride_bytes % sizeof(void *) == 0, 2, "not a number of pointers");
    void ***box = kp_lua_new_box(L, &CHAIN);
    *box = kp_chain_new(links, stride_bytes);
    if (!*box) {
        struct kp_error err;
        kp_fail_errno(&err, ENOMEM, "cannot make a chain of %zu pointers", links);
        return kp_lua_raise(L, &err);
    }
    kp_lua_account(L, links * stride_bytes);
    kp_lua_push_address(L, (uintptr_t)*box);
    return 2;
}

static int chase(lua_State *L)
{
    kp_lua_push_address(L, kp_workload_chase(kp_lua_check_box(L, 1, &CHAIN), check_count(L, 2)));
    return 1;
}

static int share(lua_State *L)
{
    struct kp_false_sharing result;
    struct kp_error err;
    if (!kp_workload_share(check_count(L, 1), &result, &err))
        return kp_lua_raise(L, &err);
    kp_lua_push_address(L, result.line);
    lua_pushinteger(L, result.tids[0]);
    lua_pushinteger(L, result.tids[1]);
    return 3;
}

int kp_bind_workloads(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"touch", touch}, {"spin", spin}, {"chain", chain}, {"chase", chase}, {"share", share}, {0},
    };
    luaL_newlib(L, FUNCTIONS);
    kp_lua_set_number(L, "LOOP_BYTES", KP_WORKLOAD_LOOP_BYTES);
    return 1;
}
