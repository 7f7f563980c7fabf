#include "export/output.h"

#include "base/memory.h"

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
    if (errnum == ENOENT || errnum == ENOTDIR)
        kp_error_advise(err, "make its folder first");
    else if (errnum == EACCES || errnum == EPERM || errnum == EROFS)
        kp_error_advise(err, "save it under a name and in a folder that you may write to");
    else if (errnum == ENOSPC || errnum == EDQUOT || errnum == EFBIG)
        kp_error_advise(err, "make room or save it elsewhere; an older file there is untouched");
    return false;
}

struct kp_output *kp_output_create(const char *path, struct kp_error *err)
{
    struct stat old;
    bool replaces = lstat(path, &old) == 0 && !S_ISLNK(old.st_mode);
    if (replaces && !S_ISREG(old.st_mode)) {
        kp_fail(err, KP_ERROR_USAGE, "cannot save \"%s\": it is %s", path,
                S_ISDIR(old.st_mode) ? "a folder" : "a pipe or a device");
        kp_error_advise(err, "give the name of a plain file");
        return NULL;
    }
    uint64_t unique;
    if ((replaces && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0) ||
        getrandom(&unique, sizeof(unique), 0) < 0) {
        fail(err, errno, path);
        return NULL;
    }

    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash + 1 - path) : 0;
    char *temporary_path = kp_format("%.*s.kperf-%016" PRIx64, folder_length, path, unique);
    // A private file stays private.
    mode_t mode = replaces ? old.st_mode & 0666 : 0666;
    int fd = open(temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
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

bool kp_output_commit(struct kp_output *output, struct kp_error *err)
{
    write_pending(output);
    // Some file systems tell of a full disk only at close.
    if (close(output->fd) != 0 && !output->errnum)
        output->errnum = errno;
    output->fd = -1;
    if (output->errnum)
        return fail(err, output->errnum, output->path);
    if (rename(output->temporary_path, output->path) != 0)
        return fail(err, errno, output->path);
    free(output->temporary_path);
    output->temporary_path = NULL;
    return true;
}

void kp_output_free(struct kp_output *output)
{
    if (output->fd >= 0)
        close(output->fd);
    if (output->temporary_path)
        unlink(output->temporary_path);
    kp_buffer_free(&output->pending);
    free(output->temporary_path);
    free(output->path);
    free(output);
}
