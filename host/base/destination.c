#include "base/destination.h"

#include "base/memory.h"
#include "base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <unistd.h>

// As in the kernel.
#define MAX_LINKS 40

// The id in one of sudo's variables; -1 unless sudo made us root.
static id_t sudo_id(const char *variable)
{
    const char *text = geteuid() == 0 ? secure_getenv(variable) : NULL;
    return text && text[0] ? (id_t)strtoul(text, NULL, 10) : (id_t)-1;
}

bool kp_destination_is_ours(const struct stat *status)
{
    uid_t owner = status->st_uid;
    return owner == 0 || owner == geteuid() || owner == sudo_id("SUDO_UID");
}

void kp_destination_hand_over(int fd)
{
    // Where files cannot change hands, as on FAT, it stays root's.
    if (sudo_id("SUDO_UID") != (id_t)-1 && fchown(fd, sudo_id("SUDO_UID"), sudo_id("SUDO_GID")))
        errno = 0;
}

static int walk(int from, const char *path, int *links_left);

// An O_PATH descriptor of what `name` in `directory` stands for.
static int step(int directory, const char *name, int *links_left)
{
    int found = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat link, end;
    if (found < 0 || fstat(found, &link) != 0 || !S_ISLNK(link.st_mode))
        return found;
    KP_AUTO_CLOSE int held = found;
    // The links of /proc, to which /dev/stdout leads, need not spell a path.
    struct statfs system;
    if (fstatfs(held, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
        return openat(directory, name, O_PATH | O_CLOEXEC);
    if (--*links_left < 0) {
        errno = ELOOP;
        return -1;
    }
    char text[PATH_MAX] = "";
    found =
        readlinkat(held, "", text, sizeof text - 1) < 0 ? -1 : walk(directory, text, links_left);
    if (!kp_destination_is_ours(&link) && (fstat(found, &end) != 0 || end.st_uid != link.st_uid)) {
        kp_fd_close(&found);
        errno = KP_PLANTED;
    }
    return found;
}

static int walk(int from, const char *path, int *links_left)
{
    KP_AUTO_FREE char *names = kp_strdup(path);
    int at = openat(from, path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    for (char *rest = names; rest && at >= 0;) {
        const char *name = strsep(&rest, "/");
        if (name[0]) {
            KP_AUTO_CLOSE int directory = at;
            at = step(directory, name, links_left);
        }
    }
    return at;
}

int kp_destination_directory(const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    *name = slash ? slash + 1 : path;
    KP_AUTO_FREE char *directory = kp_format("%.*s", (int)(*name - path), path);
    return walk(AT_FDCWD, directory, &(int){MAX_LINKS});
}

// As fs.protected_regular and fs.protected_fifos judge it.
static bool is_left_in_shared_directory(int directory, const char *name)
{
    struct stat shared, left;
    return fstat(directory, &shared) == 0 && (shared.st_mode & S_ISVTX) &&
           fstatat(directory, name, &left, AT_SYMLINK_NOFOLLOW) == 0 &&
           !kp_destination_is_ours(&left) && left.st_uid != shared.st_uid;
}

int kp_destination_open(const char *path)
{
    const char *name;
    KP_AUTO_CLOSE int directory = kp_destination_directory(path, &name);
    if (directory < 0)
        return -1;
    int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd >= 0)
        kp_destination_hand_over(fd);
    if (fd >= 0 || errno != EEXIST)
        return fd;
    if (is_left_in_shared_directory(directory, name)) {
        errno = KP_PLANTED;
        return -1;
    }
    KP_AUTO_CLOSE int found = step(directory, name, &(int){MAX_LINKS});
    KP_AUTO_FREE char *held = kp_format("/proc/self/fd/%d", found);
    return found < 0 ? -1 : open(held, O_WRONLY | O_TRUNC | O_CLOEXEC);
}

bool kp_destination_fail(struct kp_error *err, int errnum, const char *action)
{
    if (errnum != KP_PLANTED)
        return kp_fail_errno(err, errnum, "%s", action);
    kp_fail(err, KP_ERROR_PERMISSION, "%s: another user has put a link or a file in the way",
            action);
    return kp_error_advise(err,
                           "give a path without that user's links, in a directory of your own");
}
