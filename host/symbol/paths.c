#include "symbol/paths.h"

#include "base/console.h"
#include "base/memory.h"
#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_bool ran_short;

void kp_path_note_shortage(void)
{
    ran_short = true;
}

void kp_path_warn_of_shortage(void)
{
    if (atomic_exchange(&ran_short, false))
        kp_warn("too few file descriptors: some code will lack names, lines or whole stacks\n"
                "  raise the limit with `ulimit -n`");
}

static int checked(int fd)
{
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        kp_path_note_shortage();
    return fd;
}

int kp_path_locate(int root, const char *path)
{
    if (root == KP_OWN_ROOT)
        return checked(open(path, O_PATH | O_CLOEXEC));
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return checked((int)syscall(SYS_openat2, root, path, &how, sizeof how));
}

int kp_path_reopen(int located)
{
    KP_AUTO_CLOSE int held = located;
    struct stat status;
    if (held < 0 || fstat(held, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : ENOEXEC;
        return -1;
    }
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", held);
    // O_NONBLOCK: do not wait for the holder of a lease.
    return checked(open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

int kp_path_open(int root, const char *path)
{
    return kp_path_reopen(kp_path_locate(root, path));
}

const char *kp_path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *kp_path_undeleted(const char *path)
{
    static const char suffix[] = " (deleted)";
    char *copy = kp_strdup(path);
    size_t size = strlen(copy), suffix_size = sizeof suffix - 1;
    if (size > suffix_size && strcmp(copy + size - suffix_size, suffix) == 0)
        copy[size - suffix_size] = '\0';
    return copy;
}
