// The objects whose entries have a script's keys: aggregations and maps.
#include "base/sysfs.h"
#include "bpf/maps.h"
#include "script/field.h"
#include "script/source_box.h"
#include "script/table_box.h"
#include "script/target_box.h"
#include "sources/aggregate/aggregation.h"

#include <errno.h>

static uint32_t get_size(lua_State *L, int index, const char *field)
{
    return (uint32_t)kp_lua_get_number(L, index, field, 0);
}

static int get_choice(lua_State *L, int index, const char *field, const char *const *choices)
{
    lua_getfield(L, index, field);
    int choice = luaL_checkoption(L, -1, NULL, choices);
    lua_pop(L, 1);
    return choice;
}

static const struct kp_record_field *get_fields(lua_State *L, size_t *count)
{
    const struct kp_record_field *fields = kp_lua_get_fields(L, 1, count);
    luaL_argcheck(L, *count <= KP_MAX_KEYS, 1, "too many keys");
    return fields;
}

static int aggregation_open(lua_State *L)
{
    static const char *const KINDS[] = {
        [KP_SUMMARY_COUNT] = "count",
        [KP_SUMMARY_STATS] = "stats",
        [KP_SUMMARY_HISTOGRAM] = "hist",
        NULL,
    };
    size_t key_count;
    const struct kp_record_field *keys = get_fields(L, &key_count);
    struct kp_aggregation_request request = {
        .target = kp_lua_check_target(L, 2),
        .kind = (enum kp_summary_kind)get_choice(L, 1, "kind", KINDS),
        .keys = keys,
        .key_count = key_count,
        .unit = kp_lua_get_text(L, 1, "unit"),
        .every_ns = (uint64_t)kp_lua_get_number(L, 1, "every", 0),
        .memory = (size_t)kp_lua_get_number(L, 1, "memory", 0),
        .symbols = kp_lua_get_text(L, 1, "symbols"),
        .key_size = get_size(L, 1, "key_size"),
        .value_size = get_size(L, 1, "value_size"),
        .entries = get_size(L, 1, "entries"),
    };
    bool has_rows = !lua_isnoneornil(L, 3);
    struct kp_source **box = kp_lua_new_source(L);
    request.rows = has_rows ? kp_lua_take_source(L, 3) : NULL;
    struct kp_aggregation_maps maps = {0};
    struct kp_error err;
    *box = kp_aggregation_open(&request, &maps, &err);
    if (!*box)
        return kp_lua_raise(L, &err);
    lua_pushinteger(L, maps.control);
    lua_pushinteger(L, maps.buffers[0]);
    lua_pushinteger(L, maps.buffers[1]);
    return 4;
}

struct map {
    int fd;
    struct kp_map_shape shape;
    struct kp_keys keys; // the value too
};

static void release(void *object)
{
    struct map *map = object;
    kp_fd_close(&map->fd);
    kp_keys_free(&map->keys);
    free(map);
}

static const struct kp_lua_class MAP;

static int map_follow(lua_State *L)
{
    struct map *map = kp_lua_check_box(L, 1, &MAP);
    struct kp_error err;
    struct kp_target *target = kp_lua_check_target(L, 2);
    bool follows = map->keys.resolver.model
                       ? kp_resolver_add_target(&map->keys.resolver, target, &err)
                       : kp_keys_follow(&map->keys, target, NULL, &err);
    return follows ? 0 : kp_lua_raise(L, &err);
}

static int map_rows(lua_State *L)
{
    struct map *map = kp_lua_check_box(L, 1, &MAP);
    luaL_argcheck(L, map->keys.following == KP_FOLLOW_THREADS || map->keys.resolver.model, 1,
                  "follows no target");
    uint32_t key_size = map->shape.key_size, value_size = map->shape.value_size;
    KP_AUTO_BUFFER struct kp_buffer entries = {0};
    struct kp_error err;
    if (!kp_bpf_map_copy(map->fd, key_size, value_size, lua_toboolean(L, 2), &entries)) {
        kp_fail_errno(&err, errno, "cannot read a map");
        return kp_lua_raise(L, &err);
    }
    if (map->keys.resolver.sideband.sideband)
        kp_sideband_sync(map->keys.resolver.sideband.sideband);
    kp_resolver_update(&map->keys.resolver);
    for (size_t at = 0; at < entries.size; at += key_size + value_size) {
        uint64_t set_ns, words[KP_MAX_KEYS];
        memcpy(&set_ns, entries.bytes + at + key_size, sizeof(set_ns));
        kp_keys_reduce(&map->keys, entries.bytes + at, set_ns, words);
        kp_keys_add_row(&map->keys, words);
    }
    kp_lua_push_table(L, kp_builder_read(&map->keys.builder, true));
    return 1;
}

static int map_close(lua_State *L)
{
    kp_lua_close_box(L, 1, &MAP);
    return 0;
}

static const luaL_Reg METHODS[] = {
    {"follow", map_follow}, {"rows", map_rows}, {"close", map_close}, {0}};
static const struct kp_lua_class MAP = {"map", release, METHODS};

static int map_open(lua_State *L)
{
    size_t count;
    const struct kp_record_field *fields = get_fields(L, &count);
    struct kp_map_shape shape = {BPF_MAP_TYPE_HASH, get_size(L, 1, "key_size"),
                                 get_size(L, 1, "value_size"), get_size(L, 1, "entries")};
    struct map **box = kp_lua_new_box(L, &MAP);
    struct map *map = *box = KP_NEW(struct map);
    struct kp_error err;
    map->shape = shape;
    map->fd = kp_bpf_map_new(shape, &err);
    if (map->fd < 0)
        return kp_lua_raise(L, &err);
    kp_keys_init(&map->keys, fields, count, 0);
    map->keys.shared_head = shape.key_size;
    lua_pushinteger(L, map->fd);
    return 2;
}

int kp_bind_keyed(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"aggregation", aggregation_open}, {"map", map_open}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
