#include "script/binding.h"

#include <sys/syscall.h>

int kp_bind_syscalls(lua_State *L)
{
    static const struct {
        const char *name;
        int number;
    } CALLS[] = {
#define KP_SYSCALL(name) {#name, SYS_##name},
#include "syscalls.inc"
#undef KP_SYSCALL
    };
    lua_newtable(L);
    for (size_t i = 0; i < KP_COUNT(CALLS); i++)
        kp_lua_set_number(L, CALLS[i].name, CALLS[i].number);
    return 1;
}
