// What glibc gained after 2.31, for the tarball's binary. That is linked against 2.31 from objects
// and archives that were compiled with later headers, so the linker names whatever is missing here.
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// On x86-64 and arm64, `struct stat` and `struct stat64` are both the kernel's.
#define DEFINE_STATS(suffix)                                                                     \
    int fstatat##suffix(int directory, const char *path, struct stat##suffix *status, int flags) \
    {                                                                                            \
        return (int)syscall(SYS_newfstatat, directory, path, status, flags);                     \
    }                                                                                            \
    int stat##suffix(const char *path, struct stat##suffix *status)                              \
    {                                                                                            \
        return fstatat##suffix(AT_FDCWD, path, status, 0);                                       \
    }                                                                                            \
    int lstat##suffix(const char *path, struct stat##suffix *status)                             \
    {                                                                                            \
        return fstatat##suffix(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);                     \
    }                                                                                            \
    int fstat##suffix(int fd, struct stat##suffix *status)                                       \
    {                                                                                            \
        return (int)syscall(SYS_fstat, fd, status);                                              \
    }

DEFINE_STATS()
DEFINE_STATS(64)

int close_range(unsigned first, unsigned last, int flags)
{
    return (int)syscall(SYS_close_range, first, last, flags);
}

pid_t _Fork(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

const char *strerrorname_np(int errnum)
{
#define KP_ERRNO(name) [name] = #name,
    static const char *const NAMES[] = {
        "0",
#include "errnos.inc"
    };
    return (size_t)errnum < sizeof(NAMES) / sizeof(NAMES[0]) ? NAMES[errnum] : NULL;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
