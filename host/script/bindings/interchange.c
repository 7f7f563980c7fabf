// Tables in the formats of pprof, Perfetto and Parquet.
#include "formats/parquet/parquet.h"
#include "formats/perfetto.h"
#include "formats/pprof.h"
#include "script/output_box.h"
#include "script/table_box.h"
#include "stack/symbolizer.h"

static const struct kp_lua_class TRACE;

static const struct kp_table *check_profile(lua_State *L, int index)
{
    const struct kp_table *table = kp_lua_check_table(L, index);
    luaL_argcheck(L, kp_table_code_column(table), index, "no code addresses");
    return table;
}

// Some columns, or none, for the rows of `table`.
static const struct kp_table *check_columns(lua_State *L, int index, const struct kp_table *table)
{
    const struct kp_table *columns = kp_lua_check_table(L, index);
    luaL_argcheck(L, !columns->fields.count || columns->rows == table->rows, index, "other rows");
    return columns;
}

static int pprof(lua_State *L)
{
    const struct kp_table *table = check_profile(L, 1);
    luaL_checktype(L, 4, LUA_TTABLE);
    const char *counts = kp_lua_get_text(L, 4, "counts");
    struct kp_pprof_options options = {
        .counts = counts ? kp_table_column(table, counts) : NULL,
        .weights = check_columns(L, 2, table),
        .labels = check_columns(L, 3, table),
        .period = kp_lua_get_number(L, 4, "period", 0),
        .wall_ns = kp_lua_get_number(L, 4, "wall", 0),
        .duration_ns = kp_lua_get_number(L, 4, "duration", 0),
        .comment = kp_lua_get_text(L, 4, "comment"),
    };
    KP_AUTO_BUFFER struct kp_buffer bytes = {0};
    kp_export_pprof(&bytes, table, &options);
    lua_pushlstring(L, bytes.bytes, bytes.size);
    return 1;
}

// Each method takes the file after the trace, since that may have been closed meanwhile.
static struct kp_perfetto *check_trace(lua_State *L)
{
    struct kp_perfetto *trace = kp_lua_check_box(L, 1, &TRACE);
    trace->output = kp_lua_check_output(L, 2);
    return trace;
}

static int trace_samples(lua_State *L)
{
    kp_perfetto_samples(check_trace(L), luaL_checkstring(L, 3), check_profile(L, 4));
    return 0;
}

static int trace_slices(lua_State *L)
{
    struct kp_table *table = kp_lua_check_table(L, 4);
    const struct kp_column *titles =
        lua_isnoneornil(L, 6) ? NULL : kp_lua_check_column(L, table, luaL_checkstring(L, 6));
    luaL_argcheck(L, !titles || titles->type == KP_TYPE_TEXT, 6, "no text");
    kp_perfetto_slices(check_trace(L), luaL_checkstring(L, 3), table, titles,
                       check_columns(L, 5, table));
    return 0;
}

static int trace_counters(lua_State *L)
{
    const struct kp_table *table = kp_lua_check_table(L, 4);
    kp_perfetto_counters(check_trace(L), luaL_checkstring(L, 3), table, check_columns(L, 5, table));
    return 0;
}

static void release(void *trace)
{
    kp_perfetto_free(trace);
    free(trace);
}

static const luaL_Reg methods[] = {{"samples", trace_samples},
                                   {"slices", trace_slices},
                                   {"counters", trace_counters},
                                   {NULL, NULL}};
static const struct kp_lua_class TRACE = {"kperf.PerfettoTrace", release, methods};

static int perfetto(lua_State *L)
{
    struct kp_perfetto **box = kp_lua_new_box(L, &TRACE);
    *box = KP_NEW(struct kp_perfetto);
    return 1;
}

static int parquet(lua_State *L)
{
    struct kp_output *output = kp_lua_check_output(L, 1);
    struct kp_table *table = kp_lua_check_packed_table(L, 2);
    luaL_checktype(L, 3, LUA_TTABLE);
    double wall_offset = kp_lua_get_number(L, 3, "wall_offset", 0x1p63);
    struct kp_parquet_options options = {
        .host = kp_lua_get_text(L, 3, "host"),
        .has_wall_offset = wall_offset > -0x1p63 && wall_offset < 0x1p63,
        .metadata = kp_lua_get_text(L, 3, "metadata"),
    };
    options.wall_offset_ns = options.has_wall_offset ? (int64_t)wall_offset : 0;
    kp_export_parquet(output, table, &options);
    return 0;
}

int kp_bind_interchange(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"pprof", pprof}, {"perfetto", perfetto}, {"parquet", parquet}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
