// Harmless uses of the kernel's facilities, which tell whether this process may have them.
#include "base/sysfs.h"
#include "perf/open.h"
#include "script/binding.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/auxv.h>

static int refuse(lua_State *L, const char *action, const char *right)
{
    struct kp_error err;
    kp_fail_errno(&err, errno, "cannot %s", action);
    if (err.code == KP_ERROR_PERMISSION)
        kp_error_advise(&err, "run as root or with %s; a container must also allow it", right);
    return kp_lua_raise(L, &err);
}

// Probes this process's entry point, which never runs again.
static int uprobe(lua_State *L)
{
    uintptr_t entry = getauxval(AT_ENTRY);
    Dl_info program = {0};
    dladdr((void *)entry, &program); // NOLINT(performance-no-int-to-ptr): the kernel gives a number
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = (uint32_t)luaL_checkinteger(L, 1),
        .disabled = true,
        .uprobe_path = (uintptr_t) "/proc/self/exe",
        .probe_offset = entry - (uintptr_t)program.dli_fbase,
    };
    KP_AUTO_CLOSE int fd =
        kp_perf_open(&attr, (struct kp_perf_site){.cpu = -1, .cgroup_fd = -1}, -1);
    return fd >= 0 ? 0 : refuse(L, "set a uprobe", "CAP_SYS_ADMIN");
}

int kp_bind_trials(lua_State *L)
{
    static const luaL_Reg FUNCTIONS[] = {{"uprobe", uprobe}, {0}};
    luaL_newlib(L, FUNCTIONS);
    return 1;
}
