#include "programs/spans.h"
#include "perf/open.h"
#include "programs/ring.h"
#include "script/target_box.h"
#include "sources/trace/span_counters.h"

static void free_event(struct kp_event **event)
{
    kp_event_free(*event);
}

static struct kp_event *check_event(lua_State *L, int index)
{
    struct kp_error err = {0};
    struct kp_event *event = kp_event_parse(luaL_checkstring(L, index), &err);
    if (!event)
        kp_lua_raise(L, &err);
    return event;
}

static int is_switch(lua_State *L)
{
    KP_CLEANUP(free_event) struct kp_event *event = check_event(L, 1);
    lua_pushboolean(L, kp_perf_is_switch(&event->encodings[0].attr, event->tracepoint));
    return 1;
}

static int install(lua_State *L)
{
    const struct kp_target *target = kp_lua_check_target_of_events(L, 1);
    int map = luaL_checkint(L, 2);
    size_t index = (size_t)luaL_checkinteger(L, 3) - 1;
    luaL_argcheck(L, index < kp_span_max_events, 3, "too many events");
    KP_CLEANUP(free_event) struct kp_event *event = check_event(L, 4);
    struct kp_error err = {0};
    return kp_span_counter_install(map, index, event, target, &err) ? 0 : kp_lua_raise(L, &err);
}

int kp_bind_spans(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"is_switch", is_switch}, {"install", install}, {0}};
    luaL_newlib(L, FUNCTIONS);
    kp_lua_set_number(L, "MAX_EVENTS", (double)kp_span_max_events);
    kp_lua_set_number(L, "ROW_BYTES", sizeof(struct kp_row) + KP_SPAN_OWN_BYTES);
    kp_lua_set_number(L, "MAX_ROW_BYTES", KP_SPAN_MAX_ROW_BYTES);
    kp_lua_set_number(L, "FIELDS_BIT", KP_SPAN_FIELDS_BIT);
    kp_lua_set_number(L, "RESULTS_BIT", KP_SPAN_RESULTS_BIT);
    return 1;
}
