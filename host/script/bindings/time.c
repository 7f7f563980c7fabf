// Choosing and ordering a Table's rows by when they start and end.
#include "table/time.h"
#include "script/table_box.h"
#include "table/order.h"

static int during(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1),
                    *spans = kp_lua_check_packed_table(L, 2);
    luaL_argcheck(L, kp_table_column(table, "time") && kp_table_column(spans, "time"), 1,
                  "no time");
    KP_AUTO_FREE uint32_t *rows = kp_rows_in_order(table->rows);
    struct kp_selection selection = {rows, table->rows};
    kp_selection_during(&selection, table, spans);
    kp_lua_push_table(L, kp_table_gather(table, rows, selection.count));
    return 1;
}

static int ends(lua_State *L)
{
    kp_lua_push_column(L, "end", kp_table_ends(kp_lua_check_packed_table(L, 1)));
    return 1;
}

static int by_end(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    KP_AUTO_COLUMN struct kp_column *column = kp_table_ends(table);
    kp_lua_push_table(L, kp_table_sort(table, &(struct kp_sort_key){.column = column}, 1));
    return 1;
}

static int ending_from(lua_State *L)
{
    struct kp_table *table = kp_lua_check_packed_table(L, 1);
    double from = luaL_checknumber(L, 2);
    KP_AUTO_COLUMN struct kp_column *column = kp_table_ends(table);
    KP_AUTO_FREE uint32_t *rows = kp_rows_in_order(table->rows);
    size_t kept = 0;
    for (uint32_t row = 0; row < table->rows; row++) {
        rows[kept] = row;
        kept += column->doubles[row] >= from;
    }
    kp_lua_push_table(L, kept == table->rows ? kp_table_copy(table)
                                             : kp_table_gather(table, rows, kept));
    return 1;
}

int kp_bind_time(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"during", during}, {"ends", ends}, {"by_end", by_end}, {"ending_from", ending_from}, {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
