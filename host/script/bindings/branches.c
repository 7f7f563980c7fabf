// The branches of a Table, and the profiles that compilers take.
#include "formats/compiler_profiles.h"
#include "perf/branches/filter.h"
#include "perf/branches/tables.h"
#include "script/output_box.h"
#include "script/table_box.h"

static int branches(lua_State *L)
{
    struct kp_error err;
    return kp_lua_return_table(L, kp_branches_table(kp_lua_check_packed_table(L, 1), &err), &err);
}

static int edges(lua_State *L)
{
    struct kp_error err;
    return kp_lua_return_table(L, kp_edges_table(kp_lua_check_packed_table(L, 1), &err), &err);
}

static int blocks(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_packed_table(L, 1);
    struct kp_error err;
    return kp_lua_return_table(L, kp_blocks_table(table, luaL_optstring(L, 2, NULL), &err), &err);
}

// From the arguments after the output.
static void build_profile(lua_State *L, struct kp_branch_profile *profile)
{
    luaL_checktype(L, 3, LUA_TTABLE);
    struct kp_profile_request request = {.directory = kp_lua_get_text(L, 3, "symbols"),
                                         .binary = kp_lua_get_text(L, 3, "binary")};
    struct kp_error err;
    if (!kp_branch_profile_build(profile, kp_lua_check_packed_table(L, 2), &request, &err))
        kp_lua_raise(L, &err);
}

static int bolt(lua_State *L)
{
    KP_CLEANUP(kp_branch_profile_free) struct kp_branch_profile profile = {0};
    build_profile(L, &profile);
    kp_export_bolt(kp_lua_check_output(L, 1), &profile);
    return 0;
}

static int llvm(lua_State *L)
{
    KP_CLEANUP(kp_branch_profile_free) struct kp_branch_profile profile = {0};
    build_profile(L, &profile);
    struct kp_error err;
    return kp_export_llvm(kp_lua_check_output(L, 1), &profile, &err) ? 0 : kp_lua_raise(L, &err);
}

static int filter(lua_State *L)
{
    uint64_t bits;
    struct kp_error err;
    if (!kp_branch_filter_parse(luaL_checkstring(L, 1), &bits, &err))
        return kp_lua_raise(L, &err);
    KP_AUTO_BUFFER struct kp_buffer words = {0};
    kp_branch_filter_format(bits, &words);
    lua_pushstring(L, words.bytes);
    lua_pushnumber(L, (double)bits);
    return 2;
}

int kp_bind_branches(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"branches", branches}, {"edges", edges},   {"blocks", blocks}, {"bolt", bolt},
        {"llvm", llvm},         {"filter", filter}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
