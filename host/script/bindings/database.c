// SQLite: queries over Tables, and the rows of .db files.
#include "formats/sqlite/db.h"
#include "script/table_box.h"
#include "table/time.h"

static const struct kp_lua_class DATABASE, WRITER, READER;

static void release_database(void *database)
{
    kp_database_release(database);
}

static void release_writer(void *writer)
{
    kp_db_writer_free(writer);
}

static void release_reader(void *reader)
{
    kp_db_reader_free(reader);
}

static int writer_write(lua_State *L)
{
    struct kp_error err;
    bool written = kp_db_write(kp_lua_check_box(L, 1, &WRITER), luaL_checkstring(L, 2),
                               kp_lua_check_table(L, 3), kp_lua_check_packed_table(L, 4), &err);
    return written ? 0 : kp_lua_raise(L, &err);
}

static int writer_settle(lua_State *L)
{
    struct kp_error err;
    bool settled = kp_db_writer_settle(kp_lua_check_box(L, 1, &WRITER), lua_toboolean(L, 2), &err);
    return settled ? 0 : kp_lua_raise(L, &err);
}

static int writer_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &WRITER);
    return 0;
}

static int reader_expect(lua_State *L)
{
    const struct kp_db_type *type = kp_db_type_named(luaL_checkstring(L, 3));
    if (type)
        kp_db_reader_expect(kp_lua_check_box(L, 1, &READER), luaL_checkstring(L, 2), type,
                            lua_tostring(L, 4), lua_toboolean(L, 5));
    lua_pushboolean(L, type != NULL);
    return 1;
}

static size_t row_count_at(lua_State *L, int index)
{
    double rows = luaL_optnumber(L, index, 0);
    return rows >= 0 && rows < KP_NO_ROW ? (size_t)rows : KP_NO_ROW - 1;
}

static int reader_load(lua_State *L)
{
    size_t loaded;
    struct kp_error err;
    if (!kp_db_load(kp_lua_check_box(L, 1, &READER), row_count_at(L, 2), lua_toboolean(L, 3),
                    &loaded, &err))
        return kp_lua_raise(L, &err);
    lua_pushnumber(L, (double)loaded);
    return 1;
}

static int reader_read(lua_State *L)
{
    kp_lua_push_table(L, kp_db_read(kp_lua_check_box(L, 1, &READER), lua_toboolean(L, 2)));
    return 1;
}

static int reader_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &READER);
    return 0;
}

static int database_execute(lua_State *L)
{
    struct kp_error err;
    bool done =
        kp_database_execute(kp_lua_check_box(L, 1, &DATABASE), luaL_checkstring(L, 2), &err);
    return done ? 0 : kp_lua_raise(L, &err);
}

static int database_query(lua_State *L)
{
    struct kp_error err;
    struct kp_table *table = kp_database_query(
        kp_lua_check_box(L, 1, &DATABASE), luaL_checkstring(L, 2), kp_lua_check_table(L, 3), &err);
    return kp_lua_return_table(L, table, &err);
}

static int database_offer(lua_State *L)
{
    struct kp_error err;
    bool offered = kp_database_offer(kp_lua_check_box(L, 1, &DATABASE), luaL_checkstring(L, 2),
                                     kp_lua_check_table(L, 3), &err);
    return offered ? 0 : kp_lua_raise(L, &err);
}

static int database_writer(lua_State *L)
{
    struct kp_database *database = kp_lua_check_box(L, 1, &DATABASE);
    struct kp_db_writer **box = kp_lua_new_box(L, &WRITER);
    *box = kp_db_writer_new(database);
    return 1;
}

static int database_reader(lua_State *L)
{
    struct kp_database *database = kp_lua_check_box(L, 1, &DATABASE);
    const char *select = luaL_checkstring(L, 2);
    size_t numbered = row_count_at(L, 3);
    struct kp_db_reader **box = kp_lua_new_box(L, &READER);
    struct kp_error err;
    *box = kp_db_reader_new(database, select, numbered, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static int database_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &DATABASE);
    return 0;
}

static const luaL_Reg writer_methods[] = {
    {"write", writer_write}, {"settle", writer_settle}, {"close", writer_close}, {NULL, NULL}};
static const luaL_Reg reader_methods[] = {{"expect", reader_expect},
                                          {"load", reader_load},
                                          {"read", reader_read},
                                          {"close", reader_close},
                                          {NULL, NULL}};
static const luaL_Reg database_methods[] = {
    {"execute", database_execute},
    {"query", database_query},
    {"offer", database_offer},
    {"writer", database_writer},
    {"reader", database_reader},
    {"close", database_close},
    {NULL, NULL},
};
static const struct kp_lua_class WRITER = {"kperf.RowWriter", release_writer, writer_methods};
static const struct kp_lua_class READER = {"kperf.RowReader", release_reader, reader_methods};
static const struct kp_lua_class DATABASE = {"kperf.Database", release_database, database_methods};

static int open_database(lua_State *L)
{
    static const char *const modes[] = {[KP_DATABASE_MEMORY] = "memory",
                                        [KP_DATABASE_READ] = "read",
                                        [KP_DATABASE_WRITE] = "write",
                                        [KP_DATABASE_DRAFT] = "draft",
                                        NULL};
    enum kp_database_mode mode = luaL_checkoption(L, 1, NULL, modes);
    const char *action = luaL_checkstring(L, 2), *path = luaL_optstring(L, 3, "");
    struct kp_database **box = kp_lua_new_box(L, &DATABASE);
    struct kp_error err;
    *box = kp_database_open(path, mode, action, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static const struct kp_column *column_at(lua_State *L, int index)
{
    return kp_lua_check_column(L, kp_lua_check_table(L, 1), luaL_checkstring(L, index));
}

static int stored_type(lua_State *L)
{
    const struct kp_column *column = column_at(L, 2);
    lua_pushstring(L, kp_db_type_of(column)->name);
    lua_pushboolean(L, kp_column_has_values(column));
    return 2;
}

static int same_numbers(lua_State *L)
{
    const struct kp_column *a = column_at(L, 2), *b = column_at(L, 3);
    bool same = a->type == b->type && kp_type_is_number(a->type) && !a->missing == !b->missing;
    if (same && a->count)
        same = memcmp(a->values, b->values, a->count * kp_type_size(a->type)) == 0 &&
               (!a->missing || memcmp(a->missing, b->missing, a->count) == 0);
    lua_pushboolean(L, same);
    return 1;
}

static int last_end(lua_State *L)
{
    KP_AUTO_COLUMN struct kp_column *ends = kp_table_ends(kp_lua_check_packed_table(L, 1));
    double last = luaL_checknumber(L, 2);
    for (size_t row = 0; row < ends->count; row++) {
        if (ends->doubles[row] < last)
            return 0;
        last = ends->doubles[row];
    }
    lua_pushnumber(L, last);
    return 1;
}

int kp_bind_database(lua_State *L)
{
    static const luaL_Reg functions[] = {{"open", open_database},
                                         {"stored_type", stored_type},
                                         {"same_numbers", same_numbers},
                                         {"last_end", last_end},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
