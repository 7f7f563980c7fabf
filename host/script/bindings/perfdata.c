// Reading perf.data.
#include "base/scan.h"
#include "formats/perfdata/events.h"
#include "formats/perfdata/features.h"
#include "formats/perfdata/numa.h"
#include "formats/perfdata/open.h"
#include "formats/perfdata/samples.h"
#include "perf/branches/filter.h"
#include "perf/events/generic.h"
#include "script/perfdata_box.h"
#include "script/table_box.h"

static const struct kp_lua_class RECORDING, CURSOR;

struct kp_perfdata *kp_lua_check_perfdata(lua_State *L, int index)
{
    return kp_lua_check_box(L, index, &RECORDING);
}

static int cursor_load(lua_State *L)
{
    struct kp_samples *samples = kp_lua_check_box(L, 1, &CURSOR);
    double count = luaL_checknumber(L, 2);
    struct kp_error err;
    if (!kp_samples_decode(samples, count < KP_NO_ROW ? (size_t)KP_MAX(count, 1) : SIZE_MAX, &err))
        return kp_lua_raise(L, &err);
    lua_pushboolean(L, !kp_samples_have_ended(samples));
    return 1;
}

static int cursor_read(lua_State *L)
{
    kp_lua_push_table(L, kp_samples_read(kp_lua_check_box(L, 1, &CURSOR), lua_toboolean(L, 2)));
    return 1;
}

static int cursor_stats(lua_State *L)
{
    const struct kp_samples *samples = kp_lua_check_box(L, 1, &CURSOR);
    lua_newtable(L);
    kp_samples_stats(samples, kp_lua_set_stat, L);
    return 1;
}

static int cursor_progress(lua_State *L)
{
    double progress = kp_samples_progress(kp_lua_check_box(L, 1, &CURSOR));
    lua_pushnumber(L, progress);
    return progress >= 0;
}

static int cursor_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &CURSOR);
    return 0;
}

static int recording_samples(lua_State *L)
{
    struct kp_perfdata *file = kp_lua_check_perfdata(L, 1);
    size_t count = kp_lua_check_list(L, 2);
    KP_AUTO_FREE uint32_t *events = kp_alloc(count, sizeof(*events));
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, (int)i + 1);
        events[i] = (uint32_t)lua_tointeger(L, -1) - 1;
        lua_pop(L, 1);
    }
    static const char *const STACKS[] = {[KP_STACKS_STORED] = "stored",
                                         [KP_STACKS_ALWAYS] = "always",
                                         [KP_STACKS_NONE] = "none",
                                         [KP_STACKS_OF_SCRIPTS] = "scripts",
                                         NULL};
    struct kp_samples_request request = {events, count, luaL_checkoption(L, 3, NULL, STACKS),
                                         (size_t)luaL_checkinteger(L, 4), lua_toboolean(L, 5)};
    struct kp_samples **box = kp_lua_new_box(L, &CURSOR);
    struct kp_error err;
    *box = kp_samples_open(file, &request, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static void push_event(lua_State *L, const struct kp_perfdata *file,
                       const struct kp_perfdata_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    KP_AUTO_FREE char *name = kp_perfdata_event_name(file, event);
    KP_AUTO_FREE char *generic = kp_generic_name(attr->type, (uint32_t)attr->config);
    lua_newtable(L);
    kp_lua_set_text(L, "name", name);
    kp_lua_set_text(L, "generic", generic);
    kp_lua_set_text(L, "pmu", kp_perfdata_pmu_name(file, attr->type));
    kp_lua_set_number(L, attr->freq ? "hz" : "period", (double)attr->sample_period);
    kp_lua_set_boolean(L, "sampled", kp_perfdata_event_samples(file, event));
    kp_lua_set_boolean(L, "read", attr->sample_type & PERF_SAMPLE_READ);
    KP_AUTO_BUFFER struct kp_buffer branch_filter = {0};
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
        kp_branch_filter_format(attr->branch_sample_type, &branch_filter);
    kp_lua_set_text(L, "branch_filter", branch_filter.bytes);
    if (attr->sample_type & PERF_SAMPLE_STACK_USER)
        kp_lua_set_text(L, "stack", "dwarf");
    else if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
        kp_lua_set_text(L, "stack", "lbr");
    else if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
        kp_lua_set_text(L, "stack", "fp");
}

static int recording_events(lua_State *L)
{
    const struct kp_perfdata *file = kp_lua_check_perfdata(L, 1);
    lua_newtable(L);
    KP_VEC_EACH (event, &file->events) {
        push_event(L, file, *event);
        lua_rawseti(L, -2, (int)(*event)->index + 1);
    }
    return 1;
}

static struct kp_scan scan_feature(const struct kp_perfdata *file, enum kp_feature feature)
{
    return kp_scan_of(kp_perfdata_feature(file, feature));
}

static void set_unless_zero(lua_State *L, const char *field, uint64_t value)
{
    if (value)
        kp_lua_set_number(L, field, (double)value);
}

static void set_numbers(lua_State *L, const struct kp_perfdata *file)
{
    struct kp_scan scan = scan_feature(file, KP_FEATURE_NRCPUS);
    set_unless_zero(L, "cpus", kp_scan_u64(&scan) >> 32);
    scan = scan_feature(file, KP_FEATURE_TOTAL_MEM);
    set_unless_zero(L, "memory", kp_scan_u64(&scan) << 10);
    scan = scan_feature(file, KP_FEATURE_SAMPLE_TIME);
    set_unless_zero(L, "start", kp_scan_u64(&scan));
    set_unless_zero(L, "finish", kp_scan_u64(&scan));
    // After a version and the clock's id: one moment by the wall clock, and by that one.
    scan = scan_feature(file, KP_FEATURE_CLOCK_DATA);
    kp_scan_u64(&scan);
    uint64_t wall_ns = kp_scan_u64(&scan);
    int64_t offset_ns = (int64_t)(wall_ns - kp_scan_u64(&scan));
    if (!scan.overrun)
        kp_lua_set_number(L, "wall_offset", (double)offset_ns);
    scan = kp_scan_of((struct kp_bytes){file->auxtrace_info.bytes, file->auxtrace_info.size});
    kp_scan_u64(&scan);
    set_unless_zero(L, "aux_kind", kp_scan_u32(&scan));
}

static void set_command(lua_State *L, const struct kp_perfdata *file)
{
    struct kp_scan scan = scan_feature(file, KP_FEATURE_CMDLINE);
    // hiperf has the whole line as one text.
    bool is_list = kp_scan_left(&scan) >= 8 && scan.at[7] == 0;
    KP_AUTO_BUFFER struct kp_buffer command = {0};
    for (uint32_t count = is_list ? kp_scan_u32(&scan) : 1; count > 0 && kp_scan_left(&scan);
         count--)
        kp_buffer_printf(&command, "%s%s", command.size ? " " : "", kp_scan_sized_string(&scan));
    kp_lua_set_text(L, "command", command.bytes);
}

static int recording_info(lua_State *L)
{
    const struct kp_perfdata *file = kp_lua_check_perfdata(L, 1);
    lua_newtable(L);
    kp_lua_set_text(L, "version", kp_perfdata_meta(file, "simpleperf_version"));
    for (size_t i = 0; i < KP_COUNT(KP_LUA_FEATURE_TEXTS); i++) {
        const char *text =
            KP_LUA_FEATURE_TEXTS[i] ? kp_perfdata_text(file, (enum kp_feature)i) : NULL;
        if (text)
            kp_lua_set_text(L, KP_LUA_FEATURE_TEXTS[i], text);
    }
    kp_lua_set_text(L, "form", file->form);
    kp_lua_set_boolean(L, "truncated", file->is_cut);
    set_numbers(L, file);
    set_command(L, file);
    KP_AUTO_FREE char *nodes = kp_perfdata_nodes(file);
    kp_lua_set_text(L, "nodes", nodes);
    return 1;
}

static int recording_search(lua_State *L)
{
    struct kp_perfdata *file = kp_lua_check_perfdata(L, 1);
    struct kp_error err;
    return kp_modules_search(file->modules, luaL_checkstring(L, 2), &err) ? 0
                                                                          : kp_lua_raise(L, &err);
}

static int recording_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &RECORDING);
    return 0;
}

static void release_recording(void *file)
{
    kp_perfdata_release(file);
}

static void release_cursor(void *samples)
{
    kp_samples_free(samples);
}

static const luaL_Reg RECORDING_METHODS[] = {
    {"info", recording_info},     {"events", recording_events}, {"samples", recording_samples},
    {"search", recording_search}, {"close", recording_close},   {0}};
static const luaL_Reg CURSOR_METHODS[] = {{"load", cursor_load},   {"read", cursor_read},
                                          {"stats", cursor_stats}, {"progress", cursor_progress},
                                          {"close", cursor_close}, {0}};
static const struct kp_lua_class RECORDING = {"recording", release_recording, RECORDING_METHODS};
static const struct kp_lua_class CURSOR = {"reader of samples", release_cursor, CURSOR_METHODS};

static int open_recording(lua_State *L)
{
    const char *path = luaL_checkstring(L, 1), *symbols = luaL_optstring(L, 2, NULL);
    struct kp_perfdata **box = kp_lua_new_box(L, &RECORDING);
    struct kp_error err;
    *box = kp_perfdata_open(path, symbols, &err);
    return *box ? 1 : kp_lua_raise(L, &err);
}

static int generic_name(lua_State *L)
{
    struct kp_generic_event event;
    if (!kp_generic_find(luaL_checkstring(L, 1), &event))
        return 0;
    KP_AUTO_FREE char *name = kp_generic_name(event.type, event.config);
    lua_pushstring(L, name);
    return 1;
}

int kp_bind_perfdata(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"open", open_recording}, {"generic_name", generic_name}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
