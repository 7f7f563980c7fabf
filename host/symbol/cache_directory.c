#include "symbol/cache_directory.h"

#include "base/clock.h"
#include "base/sysfs.h"
#include "symbol/spans.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// As the XDG Base Directory Specification has it. The caller frees it. NULL if there is none.
static char *find_path(void)
{
    const char *base = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (base && base[0] == '/')
        return kp_format("%s/kperf-lua/symbols", base);
    return home && home[0] == '/' ? kp_format("%s/.cache/kperf-lua/symbols", home) : NULL;
}

static bool is_trusted(const struct stat *status)
{
    return status->st_uid == 0 || status->st_uid == geteuid();
}

// Takes over `parent`. -1 if another user owns the directory, or the link that leads to it.
static int descend(int parent, const char *name, bool may_create)
{
    KP_AUTO_CLOSE int above = parent;
    if (may_create)
        mkdirat(above, name, 0700);
    KP_AUTO_CLOSE int entry = openat(above, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fstat(entry, &status) != 0 || !is_trusted(&status))
        return -1;
    bool is_link = S_ISLNK(status.st_mode);
    int directory =
        openat(is_link ? above : entry, is_link ? name : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fstat(directory, &status) != 0 || !is_trusted(&status))
        kp_fd_close(&directory);
    return directory;
}

static size_t count_names(const char *path)
{
    size_t count = 0;
    for (; *path; path++)
        count += path[0] == '/' && path[1] && path[1] != '/';
    return count;
}

int kp_cache_directory_open(bool may_create)
{
    // The base directory may be made, but not a home.
    enum {
        MOST_CREATED = 3
    };
    KP_AUTO_FREE char *path = find_path();
    if (!path)
        return -1;
    KP_AUTO_CLOSE int at = open("/", O_PATH | O_CLOEXEC);
    size_t left = count_names(path);
    for (char *rest = path, *name; at >= 0 && (name = strtok_r(rest, "/", &rest)); left--)
        at = descend(at, name, may_create && left <= MOST_CREATED);
    struct stat status;
    if (fstat(at, &status) != 0 || status.st_uid != geteuid() || (status.st_mode & 0077))
        return -1;
    return openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct file {
    uint64_t modified_ns;
    uint64_t size;
    char *name;
};

void kp_cache_directory_trim(int directory, uint64_t bytes)
{
    int fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        kp_fd_close(&fd);
        return;
    }
    KP_VEC(struct file) files = {0};
    uint64_t total = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        KP_VEC_PUSH(&files, (struct file){kp_timespec_ns(status.st_mtim), (uint64_t)status.st_size,
                                          kp_strdup(entry->d_name)});
        total += (uint64_t)status.st_size;
    }
    closedir(listing);
    KP_VEC_SORT_BY_START(&files);
    KP_VEC_EACH (file, &files) {
        if (total > bytes) {
            unlinkat(directory, file->name, 0);
            total -= file->size;
        }
        free(file->name);
    }
    KP_VEC_FREE(&files);
}
