#include "formats/perfdata/events.h"
#include "formats/perfdata/spe_reader.h"
#include "script/perfdata_box.h"
#include "script/source_box.h"
#include "script/table_box.h"
#include "script/target_box.h"
#include "sources/spe/columns.h"
#include "sources/spe/live.h"

// The options at index 2 may have `columns`: a set of the names that tables are to have.
static uint32_t columns_left_out(lua_State *L)
{
    uint32_t left_out = 0;
    lua_getfield(L, 2, "columns");
    for (enum kp_spe_column i = 0; lua_istable(L, -1) && i < KP_SPE_FIRST_RARE_COLUMN; i++)
        left_out |= (uint32_t)!kp_lua_get_boolean(L, -1, kp_spe_column_spec(i).name) << i;
    lua_pop(L, 1);
    return left_out;
}

static int column_names(lua_State *L)
{
    int count = lua_toboolean(L, 1) ? KP_SPE_COLUMN_COUNT : KP_SPE_FIRST_RARE_COLUMN;
    lua_newtable(L);
    for (int i = 0; i < count; i++)
        kp_lua_set_boolean(L, kp_spe_column_spec((enum kp_spe_column)i).name, true);
    return 1;
}

static int spe_open(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    struct kp_spe_request request = {
        .target = kp_lua_check_target_of_events(L, 1),
        .event = kp_lua_get_text(L, 2, "event"),
        .symbols = kp_lua_get_text(L, 2, "symbols"),
        .buffer_bytes = (size_t)kp_lua_get_number(L, 2, "ring", 0),
        .memory = (size_t)kp_lua_get_number(L, 2, "memory", 0),
        .keep_ns = (uint64_t)kp_lua_get_number(L, 2, "keep", 0),
        .left_out = columns_left_out(L),
        .snapshot = kp_lua_get_boolean(L, 2, "snapshot"),
        .paused = kp_lua_get_boolean(L, 2, "paused"),
    };
    struct kp_source **box = kp_lua_new_source(L);
    struct kp_error err;
    *box = kp_spe_open(&request, &err);
    if (!*box)
        return kp_lua_raise(L, &err);

    const struct kp_spe_events *events = kp_spe_events_of(*box);
    KP_AUTO_FREE char *midr = kp_spe_machine_format(&events->machine);
    lua_newtable(L);
    kp_lua_set_boolean(L, "user_only", events->user_only);
    kp_lua_set_number(L, "period", (double)events->period);
    kp_lua_set_number(L, "cpus_without",
                      kp_cpuset_count(&request.target->cpus) - kp_cpuset_count(&events->cpus));
    kp_lua_set_text(L, "midr", midr);
    return 2;
}

static const struct kp_lua_class READER;

static int reader_load(lua_State *L)
{
    struct kp_spe_reader *reader = kp_lua_check_box(L, 1, &READER);
    lua_pushboolean(L, kp_spe_reader_load(reader, (size_t)luaL_checknumber(L, 2)));
    return 1;
}

static int reader_read(lua_State *L)
{
    struct kp_error err;
    struct kp_table *rows =
        kp_spe_reader_read(kp_lua_check_box(L, 1, &READER), lua_toboolean(L, 2), &err);
    if (!rows)
        return kp_lua_raise(L, &err);
    kp_lua_push_table(L, rows);
    return 1;
}

static int reader_stats(lua_State *L)
{
    const struct kp_spe_reader *reader = kp_lua_check_box(L, 1, &READER);
    lua_newtable(L);
    kp_spe_reader_stats(reader, kp_lua_set_stat, L);
    return 1;
}

static int reader_progress(lua_State *L)
{
    lua_pushnumber(L, kp_spe_reader_progress(kp_lua_check_box(L, 1, &READER)));
    return 1;
}

static int reader_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &READER);
    return 0;
}

static void release_reader(void *reader)
{
    kp_spe_reader_free(reader);
}

static const luaL_Reg READER_METHODS[] = {
    {"load", reader_load},         {"read", reader_read},   {"stats", reader_stats},
    {"progress", reader_progress}, {"close", reader_close}, {0},
};

static const struct kp_lua_class READER = {"SPE reader", release_reader, READER_METHODS};

// Pushes a reader of `index` and its facts. Argument 2 is its options.
static int push_reader(lua_State *L, struct kp_spe_index *index)
{
    double given_midr = kp_lua_get_number(L, 2, "midr", -1);
    if (given_midr >= 0) {
        index->machine.cpus.count = 0;
        index->machine.midr = (uint32_t)given_midr;
    }
    KP_AUTO_FREE char *midr = kp_spe_machine_format(&index->machine);
    struct kp_spe_reader **box = kp_lua_new_box(L, &READER);
    *box = kp_spe_reader_new(index, columns_left_out(L));
    lua_newtable(L);
    kp_lua_set_text(L, "midr", midr);
    return 2;
}

static int read_raw(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    KP_CLEANUP(kp_spe_index_free) struct kp_spe_index index = {0};
    struct kp_error err;
    return kp_spe_index_raw(&index, luaL_checkstring(L, 1), &err) ? push_reader(L, &index)
                                                                  : kp_lua_raise(L, &err);
}

static int read_perfdata(lua_State *L)
{
    luaL_checktype(L, 2, LUA_TTABLE);
    struct kp_perfdata *file = kp_lua_check_perfdata(L, 1);
    const char *symbols = kp_lua_get_text(L, 2, "symbols");
    KP_CLEANUP(kp_spe_index_free) struct kp_spe_index index = {0};
    struct kp_error err;
    if ((symbols && !kp_modules_search(file->modules, symbols, &err)) ||
        !kp_spe_index_perfdata(&index, file, &err))
        return kp_lua_raise(L, &err);

    uint32_t pmu_type = index.machine.pmu_type;
    push_reader(L, &index);
    KP_VEC_EACH (event, &file->events) {
        if ((*event)->attr.type != pmu_type)
            continue;
        KP_AUTO_FREE char *name = kp_perfdata_event_name(file, *event);
        KP_AUTO_FREE char *period = kp_format("%llu", (*event)->attr.sample_period);
        kp_lua_set_text(L, "event", name);
        kp_lua_set_text(L, "period", period);
    }
    return 2;
}

int kp_bind_spe(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"open", spe_open},
        {"column_names", column_names},
        {"read_raw", read_raw},
        {"read_perfdata", read_perfdata},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
