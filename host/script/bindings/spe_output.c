// Writing SPE rows to a perf.data.
#include "formats/perfdata/spe_writer.h"
#include "script/perfdata_box.h"
#include "script/table_box.h"

static const struct kp_lua_class WRITER;

static int writer_write(lua_State *L)
{
    struct kp_spe_writer *writer = kp_lua_check_box(L, 1, &WRITER);
    struct kp_perfdata_output *output = kp_lua_check_perfdata_output(L, 2);
    KP_AUTO_TABLE struct kp_table *table = kp_table_sort_by(kp_lua_check_table(L, 3), "time");
    struct kp_error err;
    return kp_spe_write(writer, output, table, &err) ? 0 : kp_lua_raise(L, &err);
}

static void release(void *writer)
{
    kp_spe_writer_free(writer);
    free(writer);
}

static const luaL_Reg METHODS[] = {{"write", writer_write}, {0}};
static const struct kp_lua_class WRITER = {"writer of SPE rows", release, METHODS};

static int create(lua_State *L)
{
    struct kp_spe_writer **box = kp_lua_new_box(L, &WRITER);
    *box = KP_NEW(struct kp_spe_writer);
    return 1;
}

int kp_bind_spe_output(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"create", create}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
