#include "export/output.h"

#include "base/memory.h"
#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define DRAIN_BYTES ((size_t)256 << 10)

static bool fail(struct kp_error *err, int errnum, const char *path)
{
    kp_fail_errno(err, errnum, "cannot save \"%s\"", path);
    if (errnum == ENOENT && path[0] == '~')
        kp_error_advise(err, "only a shell knows what ~ stands for: write the folder out");
    else if (errnum == ENOENT || errnum == ENOTDIR)
        kp_error_advise(err, "make its folder first");
    else if (errnum == EACCES || errnum == EPERM || errnum == EROFS)
        kp_error_advise(err, "save it under a name and in a folder that you may write to");
    else if (errnum == ENOSPC || errnum == EDQUOT || errnum == EFBIG)
        kp_error_advise(err, "make room or save it elsewhere; an older file there is untouched");
    return false;
}

static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

// A name beside `path` that nobody can foresee. NULL with errno set on failure.
static char *temporary_path_for(const char *path)
{
    uint64_t unique;
    if (getrandom(&unique, sizeof(unique), 0) < 0)
        return NULL;
    return kp_format("%.*s.kperf-%016" PRIx64, folder_length(path), path, unique);
}

// Returns -1 with errno set on failure.
static int open_hidden(const char *path, mode_t mode, char **temporary_path)
{
    KP_AUTO_FREE char *folder = kp_format("%.*s.", folder_length(path), path);
    int fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    // NFS and FAT have no files without names.
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    *temporary_path = temporary_path_for(path);
    return *temporary_path ? open(*temporary_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode)
                           : -1;
}

struct kp_output *kp_output_create(const char *path, struct kp_error *err)
{
    struct stat old;
    bool exists = lstat(path, &old) == 0;
    bool is_too_long = !exists && errno == ENAMETOOLONG;
    bool replaces = exists && !S_ISLNK(old.st_mode);
    if (replaces && !S_ISREG(old.st_mode)) {
        kp_fail(err, KP_ERROR_USAGE, "cannot save \"%s\": it is %s", path,
                S_ISDIR(old.st_mode) ? "a folder" : "a pipe or a device");
        kp_error_advise(err, "give the name of a plain file");
        return NULL;
    }
    if (replaces ? faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0 : is_too_long) {
        fail(err, errno, path);
        return NULL;
    }

    char *temporary_path = NULL;
    // A private file stays private.
    mode_t mode = replaces ? old.st_mode & 0666 : 0666;
    int fd = open_hidden(path, mode, &temporary_path);
    if (fd < 0) {
        fail(err, errno, path);
        free(temporary_path);
        return NULL;
    }
    struct kp_output *output = KP_NEW(struct kp_output);
    *output =
        (struct kp_output){.path = kp_strdup(path), .temporary_path = temporary_path, .fd = fd};
    return output;
}

static void write_pending(struct kp_output *output)
{
    for (size_t done = 0; done < output->pending.size && !output->errnum;) {
        ssize_t written =
            write(output->fd, output->pending.bytes + done, output->pending.size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            output->errnum = errno;
    }
    output->pending.size = 0;
}

bool kp_output_drain(struct kp_output *output)
{
    if (output->pending.size >= DRAIN_BYTES)
        write_pending(output);
    return !output->errnum;
}

static bool link_as(const struct kp_output *output, const char *path)
{
    KP_AUTO_FREE char *own = kp_format("/proc/self/fd/%d", output->fd);
    return linkat(AT_FDCWD, own, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

// Sets errno on failure.
static bool put_in_place(struct kp_output *output)
{
    if (!output->temporary_path) {
        if (link_as(output, output->path))
            return true;
        if (errno != EEXIST)
            return false;
    }
    // Else a power cut could leave neither file. It is also when NFS tells of a full disk.
    if (fdatasync(output->fd) != 0)
        return false;
    // A link cannot replace a file, so for the moment between two calls it has another name.
    if (!output->temporary_path) {
        output->temporary_path = temporary_path_for(output->path);
        if (!output->temporary_path || !link_as(output, output->temporary_path))
            return false;
    }
    return rename(output->temporary_path, output->path) == 0;
}

bool kp_output_commit(struct kp_output *output, struct kp_error *err)
{
    write_pending(output);
    if (output->errnum)
        return fail(err, output->errnum, output->path);
    if (!put_in_place(output))
        return fail(err, errno, output->path);
    kp_fd_close(&output->fd);
    free(output->temporary_path);
    output->temporary_path = NULL;
    return true;
}

void kp_output_free(struct kp_output *output)
{
    kp_fd_close(&output->fd);
    if (output->temporary_path)
        unlink(output->temporary_path);
    kp_buffer_free(&output->pending);
    free(output->temporary_path);
    free(output->path);
    free(output);
}
