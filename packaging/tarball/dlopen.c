// The tarball's binary takes a library from its own lib/kperf-lua only if the system has none,
// since the system's is kept up to date and knows where its certificates are. An rpath would do the
// opposite, and to scripts' ffi.load too.
#include "base/memory.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);

// Beside a binary that was copied alone into /tmp/bin, anyone could make a /tmp/lib.
static bool came_with(const struct stat *binary, const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_uid == binary->st_uid;
}

// NULL unless the tarball has a library of this name.
static char *bundled_path(const char *name)
{
    KP_AUTO_FREE char *prefix = realpath("/proc/self/exe", NULL);
    struct stat binary;
    if (!prefix || stat(prefix, &binary) != 0)
        return NULL;
    *strrchr(prefix, '/') = '\0';
    KP_AUTO_FREE char *lib = kp_format("%s/../lib", prefix);
    KP_AUTO_FREE char *own = kp_format("%s/kperf-lua", lib);
    char *path = kp_format("%s/%s", own, name);
    if (came_with(&binary, lib) && came_with(&binary, own) && came_with(&binary, path))
        return path;
    free(path);
    return NULL;
}

void *__wrap_dlopen(const char *name, int flags)
{
    void *library = __real_dlopen(name, flags);
    if (library || !name || strchr(name, '/'))
        return library;
    KP_AUTO_FREE char *path = bundled_path(name);
    return path ? __real_dlopen(path, flags) : NULL;
}
