#include "formats/perfdata/input.h"

#include "base/memory.h"
#include "base/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIPE_BYTES 65536
#define FORGET_STEP_BYTES (64 << 20)

// /tmp is often memory.
static int open_spool(const char *name, struct kp_error *err)
{
    const char *directory = secure_getenv("TMPDIR");
    if (!directory || !directory[0])
        directory = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
    KP_AUTO_FREE char *path = kp_format("%s/kperf-XXXXXX", directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(path);
    } else {
        kp_fail_errno(err, errno, "cannot keep a copy of %s in \"%s\"", name, directory);
        kp_error_advise(err, "set TMPDIR to a directory that you may write to");
    }
    return fd;
}

static bool prepare(struct kp_input *input, struct kp_error *err)
{
    struct stat status;
    if (input->fd < 0 || fstat(input->fd, &status) != 0)
        return kp_fail_errno(err, errno, "cannot read %s", input->name);
    if (isatty(input->fd)) {
        kp_fail(err, KP_ERROR_USAGE, "cannot read a recording from %s: it is a terminal",
                input->name);
        return kp_error_advise(
            err, "pipe one in, as in `perf record -o - COMMAND | kperf-lua ... -i -`");
    }
    if (S_ISREG(status.st_mode)) {
        input->size = (uint64_t)status.st_size;
        return true;
    }
    input->pipe = input->fd;
    input->fd = open_spool(input->name, err);
    return input->fd >= 0;
}

struct kp_input *kp_input_open(const char *path, struct kp_error *err)
{
    bool is_standard = strcmp(path, "-") == 0;
    struct kp_input *input = KP_NEW(struct kp_input);
    input->name = is_standard ? kp_strdup("standard input") : kp_format("\"%s\"", path);
    input->pipe = -1;
    input->fd =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (prepare(input, err))
        return input;
    kp_input_free(input);
    return NULL;
}

void kp_input_free(struct kp_input *input)
{
    kp_fd_close(&input->fd);
    kp_fd_close(&input->pipe);
    free(input->name);
    free(input);
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms) > 0;
}

static bool keep(struct kp_input *input, const char *bytes, size_t size, struct kp_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(input->fd, bytes + done, size - done, (off_t)input->size);
        if (written < 0) {
            kp_fail_errno(err, errno, "cannot keep a copy of %s", input->name);
            return kp_error_advise(err, "set TMPDIR to a directory with more room");
        }
        done += (size_t)written;
        input->size += (uint64_t)written;
    }
    if (input->forgets &&
        input->size - input->forgotten > KP_INPUT_KEPT_BYTES + FORGET_STEP_BYTES) {
        fallocate(input->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)input->forgotten,
                  FORGET_STEP_BYTES);
        input->forgotten += FORGET_STEP_BYTES;
    }
    return true;
}

bool kp_input_reach(struct kp_input *input, uint64_t size, struct kp_error *err)
{
    while (input->pipe >= 0 && input->size < size) {
        char bytes[PIPE_BYTES];
        ssize_t count = read(input->pipe, bytes, sizeof(bytes));
        if (count == 0)
            kp_fd_close(&input->pipe);
        else if (count < 0 && errno == EAGAIN)
            is_readable(input->pipe, -1);
        else if (count < 0 && errno != EINTR)
            return kp_fail_errno(err, errno, "cannot read %s", input->name);
        else if (count > 0 && !keep(input, bytes, (size_t)count, err))
            return false;
    }
    return true;
}

ssize_t kp_input_read(struct kp_input *input, uint64_t offset, void *bytes, size_t least,
                      size_t size, struct kp_error *err)
{
    if (offset < input->forgotten) {
        kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot read %s again: only its last GiB is kept",
                input->name);
        kp_error_advise(err, "read it with one source, or save it to a file first");
        return -1;
    }
    if (!kp_input_reach(input, offset + least, err))
        return -1;
    size = offset < input->size ? KP_MIN(size, input->size - offset) : 0;
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(input->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (count == 0)
            break;
        if (count < 0 && errno != EINTR) {
            kp_fail_errno(err, errno, "cannot read %s", input->name);
            return -1;
        }
        done += (size_t)KP_MAX(count, 0);
    }
    return (ssize_t)done;
}

bool kp_input_would_wait(const struct kp_input *input, uint64_t offset)
{
    return input->pipe >= 0 && offset >= input->size && !is_readable(input->pipe, 0);
}
