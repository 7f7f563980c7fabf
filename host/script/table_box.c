#include "script/table_box.h"

#include "base/clock.h"
#include "symbol/module.h"
#include "table/packed.h"

static void release(void *table)
{
    kp_table_release(table);
}

const struct kp_lua_class kp_lua_table_class = {"kperf.Table", release, NULL};

// Lua's collector goes by bytes, and so would leave a small dead Table for hours, with the files of
// programs that have exited. While there are such files, it gets up to a 200th of the time.
static void collect_for_files(lua_State *L)
{
    enum {
        LEAST_PAUSE_MS = 500,
        PAUSE_FACTOR = 200,
    };
    static uint64_t due_ns;
    if (kp_module_count_unmapped() == 0) {
        due_ns = 0;
        return;
    }
    uint64_t now_ns = kp_now_ns(), took_ns = 0;
    if (now_ns < due_ns)
        return;
    if (due_ns) {
        due_ns = UINT64_MAX; // a finalizer may make a Table
        uint64_t began_ns = kp_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        lua_gc(L, LUA_GCCOLLECT, 0);
        took_ns = kp_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    }
    due_ns = now_ns + KP_MAX(LEAST_PAUSE_MS * KP_NS_PER_MS, PAUSE_FACTOR * took_ns);
}

void kp_lua_push_table(lua_State *L, struct kp_table *table)
{
    KP_AUTO_TABLE struct kp_table *held = table;
    // Loading this module gives Tables their methods.
    kp_lua_push_function(L, "kperf.internal.table", "from_rows");
    lua_pop(L, 1);
    struct kp_table **box = kp_lua_new_box(L, &kp_lua_table_class);
    *box = kp_table_retain(held);
    // Its environment caches what Lua has read of it.
    lua_newtable(L);
    lua_setfenv(L, -2);
    // A generation of stacks or strings is shared by many small tables, so each answers for a part.
    size_t bytes = kp_table_bytes(held);
    kp_lua_account(L, bytes + KP_MIN(kp_table_shared_bytes(held), 16 * bytes));
    collect_for_files(L);
}

int kp_lua_return_table(lua_State *L, struct kp_table *table, const struct kp_error *err)
{
    if (!table)
        return kp_lua_raise(L, err);
    kp_lua_push_table(L, table);
    return 1;
}

struct kp_table *kp_lua_check_packed_table(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &kp_lua_table_class);
}

struct kp_table *kp_lua_check_table(lua_State *L, int index)
{
    struct kp_table *table = kp_lua_check_packed_table(L, index);
    kp_table_unpack(table);
    return table;
}

struct kp_column *kp_lua_check_packed_column(lua_State *L, struct kp_table *table, const char *name)
{
    size_t derived = table->derived.count;
    struct kp_column *column = name ? kp_table_find_packed(table, name) : NULL;
    if (!column) {
        struct kp_error err;
        kp_fail(&err, KP_ERROR_USAGE, "unknown column \"%s\"", name ? name : "");
        kp_lua_raise(L, &err);
        __builtin_unreachable();
    }
    if (table->derived.count > derived)
        kp_lua_account(L, kp_column_bytes(column));
    return column;
}

struct kp_column *kp_lua_check_column(lua_State *L, struct kp_table *table, const char *name)
{
    struct kp_column *column = kp_lua_check_packed_column(L, table, name);
    if (kp_column_is_packed(column))
        kp_lua_account(L, kp_column_bytes(kp_column_unpack(column)));
    return column;
}

void kp_lua_push_column(lua_State *L, const char *name, struct kp_column *column)
{
    struct kp_table *table = kp_table_new();
    kp_table_add(table, name, column);
    kp_lua_push_table(L, table);
}

const char *kp_lua_text_at(lua_State *L, int index, size_t position)
{
    lua_rawgeti(L, index, (int)position + 1);
    luaL_checktype(L, -1, LUA_TSTRING);
    const char *text = lua_tostring(L, -1);
    lua_pop(L, 1);
    return text;
}

size_t kp_lua_check_list(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TTABLE);
    return lua_objlen(L, index);
}
