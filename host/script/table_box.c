#include "script/table_box.h"

static void release(void *table)
{
    kp_table_release(table);
}

const struct kp_lua_class kp_lua_table_class = {"kperf.Table", release, NULL};

void kp_lua_push_table(lua_State *L, struct kp_table *table)
{
    KP_AUTO_TABLE struct kp_table *held = table;
    // Loading this module gives Tables their methods.
    kp_lua_push_function(L, "kperf.table", "from_rows");
    lua_pop(L, 1);
    struct kp_table **box = kp_lua_new_box(L, &kp_lua_table_class);
    *box = kp_table_retain(held);
    // A generation of stacks or strings is shared by many small tables, so each answers for a part.
    size_t bytes = kp_table_bytes(held);
    kp_lua_account(L, bytes + KP_MIN(kp_table_shared_bytes(held), 16 * bytes));
}

struct kp_table *kp_lua_check_table(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &kp_lua_table_class);
}
