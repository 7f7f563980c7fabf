#include "formats/output.h"

#include "base/destination.h"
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

#define DRAIN_BYTES ((size_t)1 << 20)
#define UNCOPIED_BYTES ((size_t)128 << 10)

static bool fail(struct kp_error *err, int errnum, const char *path)
{
    KP_AUTO_FREE char *action = kp_format("cannot save \"%s\"", path);
    kp_destination_fail(err, errnum, action);
    if (errnum == ENOENT && path[0] == '~')
        kp_error_advise(err, "only a shell knows what ~ stands for: write the directory out");
    else if (errnum == ENOENT || errnum == ENOTDIR)
        kp_error_advise(err, "make its directory first");
    else if (errnum == EACCES || errnum == EPERM || errnum == EROFS)
        kp_error_advise(err, "save it under a name and in a directory that you may write to");
    else if (errnum == ENOSPC || errnum == EDQUOT || errnum == EFBIG)
        kp_error_advise(err, "make room or save it elsewhere; an older file there is untouched");
    return false;
}

// A name that nobody can foresee. NULL with errno set on failure.
static char *temporary_name(void)
{
    uint64_t unique;
    if (getrandom(&unique, sizeof(unique), 0) < 0)
        return NULL;
    return kp_format(".kperf-%016" PRIx64, unique);
}

// Returns -1 with errno set on failure.
static int open_hidden(struct kp_output *output, mode_t mode)
{
    int fd = openat(output->directory, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    // NFS and FAT have no files without names.
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    output->temporary_name = temporary_name();
    if (!output->temporary_name)
        return -1;
    return openat(output->directory, output->temporary_name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                  mode);
}

static bool prepare(struct kp_output *output, struct kp_error *err)
{
    const char *path = output->path;
    output->directory = kp_destination_directory(path, &output->name);
    if (output->directory < 0)
        return fail(err, errno, path);
    struct stat old;
    bool exists =
        fstatat(output->directory, output->name, &old, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
    bool is_too_long = !exists && errno == ENAMETOOLONG;
    bool replaces = exists && !S_ISLNK(old.st_mode);
    if (replaces && !S_ISREG(old.st_mode)) {
        kp_fail(err, KP_ERROR_USAGE, "cannot save \"%s\": it is %s", path,
                S_ISDIR(old.st_mode) ? "a directory" : "a pipe or a device");
        return kp_error_advise(err, "give the name of a plain file");
    }
    if (replaces ? faccessat(output->directory, output->name, W_OK, AT_EACCESS) != 0 : is_too_long)
        return fail(err, errno, path);

    output->writing.writeback.will_sync = exists;
    // Others may read it only if they could read the file of ours that it replaces.
    bool inherits = replaces && kp_destination_is_ours(&old);
    output->fd = open_hidden(output, inherits ? old.st_mode & 0666 : S_IRUSR | S_IWUSR);
    return output->fd >= 0 || fail(err, errno, path);
}

// The file may not exist yet and will be replaced, so the lock is on its directory: on the byte
// that the FNV-1a hash of its name picks. A directory takes only read locks, which do not exclude
// each other, so each process sets its own and then looks for another's.
bool kp_output_reserve(const char *path, int *fd, struct kp_error *err)
{
    const char *name;
    int directory = kp_destination_directory(path, &name);
    if (directory < 0)
        return fail(err, errno, path);
    *fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int errnum = errno;
    close(directory);
    if (*fd < 0)
        return errnum == EACCES || fail(err, errnum, path);

    uint64_t hash = 0xcbf29ce484222325;
    for (const char *at = name; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
    struct flock own = {.l_type = F_RDLCK, .l_start = (off_t)(hash >> 2), .l_len = 1}, other = own;
    other.l_type = F_WRLCK;
    if (fcntl(*fd, F_OFD_SETLK, &own) != 0 || fcntl(*fd, F_OFD_GETLK, &other) != 0) {
        kp_fd_close(fd);
        return true;
    }
    if (other.l_type == F_UNLCK || other.l_len != 1)
        return true;
    kp_fd_close(fd);
    kp_fail(err, KP_ERROR_USAGE, "cannot save \"%s\": another run is writing it", path);
    return kp_error_advise(err, "choose another name, or end that run first");
}

struct kp_output *kp_output_create(const char *path, struct kp_error *err)
{
    struct kp_output *output = KP_NEW(struct kp_output);
    *output = (struct kp_output){.path = kp_strdup(path), .fd = -1};
    if (prepare(output, err))
        return output;
    kp_output_free(output);
    return NULL;
}

static void write_all(struct kp_output *output, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size && !output->writing.errnum;) {
        // In parts, so that the disk can take the first while the rest are written.
        ssize_t written = write(output->fd, bytes + done, KP_MIN(size - done, 2 * DRAIN_BYTES));
        if (written >= 0) {
            done += (size_t)written;
            kp_writeback_advance(&output->writing.writeback, output->fd, (size_t)written);
        } else if (errno != EINTR) {
            output->writing.errnum = errno;
        }
    }
}

static void write_meanwhile(struct kp_task *task)
{
    struct kp_output *output = KP_CONTAINER(task, struct kp_output, writing.task);
    write_all(output, output->writing.bytes.bytes, output->writing.bytes.size);
}

// Writes what is pending and then `bytes`, on this thread.
static void write_now(struct kp_output *output, const char *bytes, size_t size)
{
    kp_task_wait(&output->writing.task);
    write_all(output, output->pending.bytes, output->pending.size);
    write_all(output, bytes, size);
    output->pending.size = 0;
    output->errnum = output->writing.errnum;
}

bool kp_output_drain(struct kp_output *output)
{
    if (output->pending.size >= DRAIN_BYTES) {
        kp_task_wait(&output->writing.task);
        output->errnum = output->writing.errnum;
        struct kp_buffer written = output->writing.bytes;
        output->writing.bytes = output->pending;
        output->pending = (struct kp_buffer){written.bytes, 0, written.capacity};
        output->writing.task.run = write_meanwhile;
        kp_task_start(&output->writing.task);
    }
    return !output->errnum;
}

bool kp_output_write(struct kp_output *output, const void *bytes, size_t size)
{
    if (size < UNCOPIED_BYTES)
        kp_buffer_append(&output->pending, bytes, size);
    else
        write_now(output, bytes, size);
    return kp_output_drain(output);
}

static bool link_as(const struct kp_output *output, const char *name)
{
    KP_AUTO_FREE char *own = kp_format("/proc/self/fd/%d", output->fd);
    return linkat(AT_FDCWD, own, output->directory, name, AT_SYMLINK_FOLLOW) == 0;
}

// Sets errno on failure.
static bool put_in_place(struct kp_output *output)
{
    if (!output->temporary_name) {
        if (link_as(output, output->name))
            return true;
        if (errno != EEXIST)
            return false;
    }
    // Else a power cut could leave neither file. It is also when NFS tells of a full disk.
    if (fdatasync(output->fd) != 0)
        return false;
    // A link cannot replace a file, so for the moment between two calls it has another name.
    if (!output->temporary_name) {
        output->temporary_name = temporary_name();
        if (!output->temporary_name || !link_as(output, output->temporary_name))
            return false;
    }
    return renameat(output->directory, output->temporary_name, output->directory, output->name) ==
           0;
}

bool kp_output_commit(struct kp_output *output, struct kp_error *err)
{
    write_now(output, NULL, 0);
    kp_writeback_finish(&output->writing.writeback);
    if (output->errnum)
        return fail(err, output->errnum, output->path);
    if (!put_in_place(output))
        return fail(err, errno, output->path);
    kp_destination_hand_over(output->fd);
    kp_fd_close(&output->fd);
    kp_fd_close(&output->directory);
    free(output->temporary_name);
    output->temporary_name = NULL;
    return true;
}

void kp_output_free(struct kp_output *output)
{
    kp_task_wait(&output->writing.task);
    kp_writeback_finish(&output->writing.writeback);
    kp_buffer_free(&output->writing.bytes);
    kp_fd_close(&output->fd);
    if (output->temporary_name)
        unlinkat(output->directory, output->temporary_name, 0);
    kp_fd_close(&output->directory);
    kp_buffer_free(&output->pending);
    free(output->temporary_name);
    free(output->path);
    free(output);
}
