#include "symbol/object/debuginfod.h"

#include "base/console.h"
#include "base/memory.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <string.h>

// The library is loaded on demand: with curl and TLS it would double the host's start-up.
#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

int kp_debuginfod_fetch(const char *build_id, bool executable, const char *label, char **path)
{
    // A server that timed out would do so again for every module.
    static bool timed_out;
    const char *servers = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!servers || !servers[0] || timed_out)
        return -1;
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library) {
        kp_warn("DEBUGINFOD_URLS is set, but libdebuginfod is missing\n  install libdebuginfod1");
        return -1;
    }
    debuginfod_client *client = FUNCTION(library, debuginfod_begin)();
    int fd = -ENOMEM;
    if (client) {
        KP_AUTO_FREE char *status = kp_format("asking debuginfod about %s", label);
        kp_console_status(status);
        fd = (executable ? FUNCTION(library, debuginfod_find_executable)
                         : FUNCTION(library, debuginfod_find_debuginfo))(
            client, (const unsigned char *)build_id, 0, path);
        kp_console_status(NULL);
        FUNCTION(library, debuginfod_end)(client);
    }
    dlclose(library);
    timed_out = fd == -ETIME;
    if (fd < 0 && fd != -ENOENT)
        kp_warn("cannot get debug files from %s: %s\n  correct or unset DEBUGINFOD_URLS", servers,
                strerror(-fd));
    return fd < 0 ? -1 : fd;
}
