// The library's path is in the host's /proc, which a process cannot reach once it has changed its
// user or its root. The loader would complain of that, so such a process runs programs without it.
#include "report.h"

#include <alloca.h>
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="

typedef int exec_function(const char *path, char *const argv[], char *const environment[]);

static exec_function *next_execve, *next_execvpe;
static const char *own_path;

// Ahead of time, since a forked child of a threaded program may not call the loader.
__attribute__((constructor)) static void start(void)
{
    next_execve = dlsym(RTLD_NEXT, "execve");
    next_execvpe = dlsym(RTLD_NEXT, "execvpe");
    Dl_info info;
    own_path = dladdr(start, &info) ? info.dli_fname : NULL;
}

static int run(exec_function *const *next, const char *path, char *const argv[],
               char *const environment[])
{
    if (!*next)
        start();
    if (!environment || !own_path || access(own_path, R_OK) == 0)
        return (*next)(path, argv, environment);
    size_t count = 0;
    while (environment[count])
        count++;
    char **changed =
        memcpy(alloca((count + 1) * sizeof(char *)), environment, (count + 1) * sizeof(char *));
    for (char **entry = changed; *entry; entry++) {
        const char *own =
            strncmp(*entry, PRELOAD, strlen(PRELOAD)) ? NULL : strstr(*entry, own_path);
        if (own) {
            size_t before = (size_t)(own - *entry), size = strlen(*entry) + 1;
            *entry = memcpy(alloca(size), *entry, before);
            memcpy(*entry + before, own + strlen(own_path), size - before - strlen(own_path));
            kp_count_untraced();
        }
    }
    return (*next)(path, argv, changed);
}

KP_EXPORT int execve(const char *path, char *const argv[], char *const environment[])
{
    return run(&next_execve, path, argv, environment);
}

KP_EXPORT int execv(const char *path, char *const argv[])
{
    return run(&next_execve, path, argv, environ);
}

KP_EXPORT int execvpe(const char *name, char *const argv[], char *const environment[])
{
    return run(&next_execvpe, name, argv, environment);
}

KP_EXPORT int execvp(const char *name, char *const argv[])
{
    return run(&next_execvpe, name, argv, environ);
}
