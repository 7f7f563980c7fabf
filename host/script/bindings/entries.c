// Single entries of any BPF map, as bytes.
#include "base/memory.h"
#include "bpf/maps.h"
#include "script/binding.h"

#include <bpf/bpf.h>
#include <errno.h>

struct access {
    int fd;
    const char *key;
    size_t value_size;
};

static int raise_errno(lua_State *L, const char *verb)
{
    struct kp_error err;
    kp_fail_errno(&err, errno, "cannot %s an entry of a BPF map", verb);
    return kp_lua_raise(L, &err);
}

static struct access check_access(lua_State *L)
{
    size_t key_size;
    struct access access = {luaL_checkint(L, 1), luaL_checklstring(L, 2, &key_size), 0};
    struct kp_map_shape shape;
    if (!kp_bpf_map_shape(access.fd, &shape))
        raise_errno(L, "reach");
    luaL_argcheck(L, key_size == shape.key_size, 2, "not the size of a key");
    access.value_size = shape.value_size;
    return access;
}

static int entries_get(lua_State *L)
{
    struct access access = check_access(L);
    KP_AUTO_FREE char *value = kp_alloc(1, access.value_size);
    if (bpf_map_lookup_elem(access.fd, access.key, value) != 0)
        return errno == ENOENT ? 0 : raise_errno(L, "read");
    lua_pushlstring(L, value, access.value_size);
    return 1;
}

static int entries_set(lua_State *L)
{
    struct access access = check_access(L);
    size_t size;
    const char *value = luaL_checklstring(L, 3, &size);
    luaL_argcheck(L, size == access.value_size, 3, "not the size of a value");
    bool done = bpf_map_update_elem(access.fd, access.key, value, BPF_ANY) == 0;
    if (!done && errno != E2BIG)
        return raise_errno(L, "write");
    lua_pushboolean(L, done);
    return 1;
}

static int entries_delete(lua_State *L)
{
    struct access access = check_access(L);
    bool done = bpf_map_delete_elem(access.fd, access.key) == 0;
    if (!done && errno != ENOENT)
        return raise_errno(L, "delete");
    lua_pushboolean(L, done);
    return 1;
}

static int entries_all(lua_State *L)
{
    int fd = luaL_checkint(L, 1);
    struct kp_map_shape shape;
    KP_AUTO_BUFFER struct kp_buffer entries = {0};
    if (!kp_bpf_map_shape(fd, &shape) ||
        !kp_bpf_map_copy(fd, shape.key_size, shape.value_size, false, &entries))
        return raise_errno(L, "read");
    lua_pushlstring(L, entries.bytes, entries.size);
    return 1;
}

int kp_bind_entries(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {
        {"get", entries_get},
        {"set", entries_set},
        {"delete", entries_delete},
        {"all", entries_all},
        {0},
    };
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
