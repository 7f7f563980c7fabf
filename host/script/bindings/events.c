#include "base/sysfs.h"
#include "perf/events/devices.h"
#include "perf/events/event.h"
#include "perf/events/generic.h"
#include "perf/events/machine.h"
#include "perf/events/topology.h"
#include "perf/events/tracefs.h"
#include "perf/events/tracepoint_ids.h"
#include "perf/events/vendor.h"
#include "perf/open.h"
#include "script/binding.h"

#include <errno.h>
#include <regex.h>

static void free_event(struct kp_event **event)
{
    kp_event_free(*event);
}

static struct kp_event *check_event(lua_State *L, int index)
{
    struct kp_error err;
    struct kp_event *event = kp_event_parse(luaL_checkstring(L, index), &err);
    if (!event)
        kp_lua_raise(L, &err);
    return event;
}

static int push_names(lua_State *L, const struct kp_names *names)
{
    lua_createtable(L, (int)names->list.count, 0);
    for (size_t i = 0; i < names->list.count; i++) {
        lua_pushstring(L, names->list.items[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

// A number where that is exact, else a uint64_t.
static void set_word(lua_State *L, const char *field, uint64_t word)
{
    if (word >> 53)
        kp_lua_push_address(L, word);
    else
        lua_pushnumber(L, (double)word);
    lua_setfield(L, -2, field);
}

static void push_encoding(lua_State *L, const struct kp_encoding *encoding)
{
    const struct perf_event_attr *attr = &encoding->attr;
    lua_newtable(L);
    kp_lua_set_text(L, "pmu", encoding->pmu);
    kp_lua_set_boolean(L, "uncore", encoding->uncore);
    KP_AUTO_FREE char *cpus = encoding->has_cpus ? kp_cpuset_format(&encoding->cpus) : NULL;
    kp_lua_set_text(L, "cpus", cpus);
    kp_lua_set_number(L, "type", attr->type);
    set_word(L, "config", attr->config);
    set_word(L, "config1", attr->config1);
    set_word(L, "config2", attr->config2);
    if (attr->sample_period)
        set_word(L, attr->freq ? "freq" : "period", attr->sample_period);
    kp_lua_set_number(L, "bp_type", attr->bp_type);
    kp_lua_set_number(L, "precise_ip", attr->precise_ip);
    kp_lua_set_boolean(L, "exclude_user", attr->exclude_user);
    kp_lua_set_boolean(L, "exclude_kernel", attr->exclude_kernel);
    kp_lua_set_boolean(L, "exclude_hv", attr->exclude_hv);
    kp_lua_set_boolean(L, "exclude_host", attr->exclude_host);
    kp_lua_set_boolean(L, "exclude_guest", attr->exclude_guest);
    kp_lua_set_boolean(L, "pinned", attr->pinned);
}

static int parse(lua_State *L)
{
    KP_CLEANUP(free_event) struct kp_event *event = check_event(L, 1);
    lua_createtable(L, (int)event->encoding_count, 5);
    kp_lua_set_text(L, "name", event->name);
    kp_lua_set_text(L, "tracepoint", event->tracepoint);
    kp_lua_set_text(L, "unit", event->unit);
    kp_lua_set_number(L, "scale", event->scale);
    kp_lua_set_boolean(L, "snapshot", event->snapshot);
    for (size_t i = 0; i < event->encoding_count; i++) {
        push_encoding(L, &event->encodings[i]);
        lua_rawseti(L, -2, (int)i + 1);
    }
    return 1;
}

static int try_open(lua_State *L)
{
    KP_CLEANUP(free_event) struct kp_event *event = check_event(L, 1);
    const struct kp_encoding *encoding = &event->encodings[0];
    struct perf_event_attr attr = encoding->attr;
    attr.size = sizeof(attr);
    attr.disabled = true;
    int cpu = encoding->has_cpus ? kp_cpuset_next(&encoding->cpus, -1) : -1;
    KP_AUTO_CLOSE int fd =
        kp_perf_open(&attr, (struct kp_perf_site){.cpu = cpu, .cgroup_fd = -1}, -1);
    if (fd >= 0)
        return 0;
    struct kp_error err;
    kp_fail_errno(&err, errno, "cannot open \"%s\"", event->name);
    return kp_lua_raise(L, &err);
}

static int count_counters(lua_State *L)
{
    lua_pushinteger(L, kp_perf_count_counters(luaL_checkint(L, 1)));
    return 1;
}

static int format(lua_State *L)
{
    KP_CLEANUP(free_event) struct kp_event *event = check_event(L, 1);
    struct kp_error err;
    KP_AUTO_FREE char *text = kp_event_format(event, &err);
    lua_pushstring(L, text);
    return text ? 1 : kp_lua_raise(L, &err);
}

static int tracepoints(lua_State *L)
{
    KP_AUTO_NAMES struct kp_names names = {0};
    struct kp_error err;
    bool listed = kp_tracepoint_list(luaL_checkstring(L, 1), &names, &err);
    return listed ? push_names(L, &names) : kp_lua_raise(L, &err);
}

static void add_id(void *L, const char *system, const char *name, uint64_t id)
{
    int position = (int)lua_objlen(L, -1) + 1;
    lua_pushfstring(L, "%s:%s", system, name);
    lua_rawseti(L, -3, position);
    lua_pushnumber(L, (double)id);
    lua_rawseti(L, -2, position);
}

static int tracepoint_ids(lua_State *L)
{
    lua_newtable(L);
    lua_newtable(L);
    kp_tracepoint_visit_ids(add_id, L);
    return 2;
}

static int generic(lua_State *L)
{
    KP_AUTO_NAMES struct kp_names names = {0};
    kp_generic_list(&names);
    return push_names(L, &names);
}

static int vendor(lua_State *L)
{
    KP_AUTO_NAMES struct kp_names names = {0};
    KP_AUTO_NAMES struct kp_names descriptions = {0};
    if (!kp_vendor_available())
        return 0;
    kp_vendor_list(&names, &descriptions);
    push_names(L, &names);
    push_names(L, &descriptions);
    lua_newtable(L);
    KP_VEC_EACH (name, &names.list) {
        struct perf_event_attr attr;
        struct kp_error err;
        if (kp_vendor_encode(*name, &attr, &err))
            set_word(L, *name, attr.config);
    }
    return 3;
}

static int pmus(lua_State *L)
{
    KP_AUTO_NAMES struct kp_names names = {0};
    kp_pmu_list_matching(luaL_checkstring(L, 1), &names);
    return push_names(L, &names);
}

static int aliases(lua_State *L)
{
    KP_AUTO_NAMES struct kp_names names = {0};
    kp_pmu_list_aliases(luaL_checkstring(L, 1), &names);
    return push_names(L, &names);
}

static int matches(lua_State *L)
{
    const char *text = luaL_checkstring(L, 2);
    regex_t pattern;
    regmatch_t match;
    if (regcomp(&pattern, luaL_checkstring(L, 1), REG_EXTENDED) != 0)
        return 0;
    bool is_whole =
        regexec(&pattern, text, 1, &match, 0) == 0 && match.rm_so == 0 && !text[match.rm_eo];
    regfree(&pattern);
    lua_pushboolean(L, is_whole);
    return 1;
}

static int locate(lua_State *L)
{
    int cpu = luaL_checkint(L, 1);
    struct kp_cpu_place place = kp_topology_locate(cpu);
    lua_newtable(L);
    kp_lua_set_number(L, "cpu", cpu);
    kp_lua_set_number(L, "core", place.core);
    kp_lua_set_number(L, "cluster", place.cluster);
    kp_lua_set_number(L, "socket", place.socket);
    kp_lua_set_number(L, "node", place.node);
    return 1;
}

static int root(lua_State *L)
{
    lua_pushstring(L, kp_machine_root());
    return 1;
}

static int set_root(lua_State *L)
{
    kp_machine_set_root(luaL_optstring(L, 1, NULL));
    return 0;
}

int kp_bind_events(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"parse", parse},     {"try_open", try_open},       {"count_counters", count_counters},
        {"format", format},   {"tracepoints", tracepoints}, {"tracepoint_ids", tracepoint_ids},
        {"generic", generic}, {"vendor", vendor},           {"pmus", pmus},
        {"aliases", aliases}, {"matches", matches},         {"locate", locate},
        {"root", root},       {"set_root", set_root},       {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
