#include "symbol/paths.h"

#include "base/console.h"
#include "base/memory.h"
#include "base/proc.h"
#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

// Linkers leave a few megabytes between segments at most.
#define MAX_HOLES (128 << 20)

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
    if (root == KP_ANY_ROOT)
        return checked(open(path, O_PATH | O_CLOEXEC));
    bool is_own = root == KP_OWN_ROOT;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_NO_MAGICLINKS | (is_own ? 0 : RESOLVE_IN_ROOT)};
    return checked((int)syscall(SYS_openat2, is_own ? AT_FDCWD : root, path, &how, sizeof how));
}

int kp_path_locate_in_proc(pid_t pid, const char *name)
{
    KP_AUTO_FREE char *path = kp_format("/proc/%d/%s", pid, name);
    int located = kp_path_locate(KP_ANY_ROOT, path);
    if (located >= 0)
        return located;
    int errnum = errno;
    pid_t thread = kp_proc_live_thread(pid);
    errno = errnum;
    return thread == pid ? -1 : kp_path_locate_in_proc(thread, name);
}

static bool is_made_by_kernel(int fd)
{
    static const uint32_t TYPES[] = {PROC_SUPER_MAGIC,    SYSFS_MAGIC,      DEBUGFS_MAGIC,
                                     TRACEFS_MAGIC,       SECURITYFS_MAGIC, CGROUP_SUPER_MAGIC,
                                     CGROUP2_SUPER_MAGIC, BPF_FS_MAGIC,     EFIVARFS_MAGIC,
                                     PSTOREFS_MAGIC,      SELINUX_MAGIC,    NSFS_MAGIC};
    struct statfs system = {0};
    fstatfs(fd, &system);
    for (size_t i = 0; i < KP_COUNT(TYPES); i++) {
        if ((uint32_t)system.f_type == TYPES[i])
            return true;
    }
    return false;
}

// The count of blocks would not tell: a file system may compress.
static bool is_hollow(int fd, off_t size)
{
    off_t holes = 0;
    for (off_t at = 0; size > MAX_HOLES && at < size && holes <= MAX_HOLES;) {
        off_t hole = lseek(fd, at, SEEK_HOLE);
        if (hole < at)
            break;
        at = lseek(fd, hole, SEEK_DATA);
        at = at > hole ? at : size;
        holes += at - hole;
    }
    return holes > MAX_HOLES;
}

int kp_path_reopen(int located)
{
    KP_AUTO_CLOSE int held = located;
    struct stat status;
    if (held < 0 || fstat(held, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode) || is_made_by_kernel(held)) {
        errno = S_ISDIR(status.st_mode) ? EISDIR : ENOEXEC;
        return -1;
    }
    KP_AUTO_FREE char *link = kp_format("/proc/self/fd/%d", held);
    // O_NONBLOCK: do not wait for the holder of a lease.
    int fd = checked(open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    if (fd >= 0 && is_hollow(fd, status.st_size)) {
        kp_fd_close(&fd);
        errno = ENOEXEC;
    }
    return fd;
}

int kp_path_open(int root, const char *path)
{
    int located = kp_path_locate(root, path);
    if (located < 0 && root >= 0 && errno == ENOENT) {
        KP_AUTO_FREE char *prefix = kp_path_of(root);
        size_t length = prefix ? strlen(prefix) : 0;
        errno = ENOENT;
        if (length > 1 && strncmp(path, prefix, length) == 0 && path[length] == '/')
            located = kp_path_locate(root, path + length);
    }
    return kp_path_reopen(located);
}

char *kp_path_read(int fd, size_t most, size_t *size)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || (uint64_t)status.st_size > most)
        return NULL;
    char *bytes = kp_alloc((size_t)status.st_size + 1, 1);
    ssize_t got = pread(fd, bytes, (size_t)status.st_size, 0);
    *size = got > 0 ? (size_t)got : 0;
    return bytes;
}

char *kp_path_of(int fd)
{
    KP_AUTO_FREE char *link = kp_format("/proc/self/fd/%d", fd);
    char path[PATH_MAX];
    ssize_t length = readlink(link, path, sizeof path);
    return length > 0 ? kp_format("%.*s", (int)length, path) : NULL;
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
