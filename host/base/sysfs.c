#include "base/sysfs.h"

#include "base/memory.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void kp_fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

bool kp_fd_read_all(int fd, struct kp_buffer *into)
{
    char block[16384];
    ssize_t size;
    do {
        size = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)));
        if (size >= 0)
            kp_buffer_append(into, block, (size_t)size);
    } while (size > 0);
    return size == 0;
}

__attribute__((format(printf, 1, 0))) static char *read_text(const char *format, va_list args)
{
    char path[PATH_MAX];
    vsnprintf(path, sizeof(path), format, args);
    KP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct kp_buffer text = {0};
    if (fd < 0 || !kp_fd_read_all(fd, &text)) {
        kp_buffer_free(&text);
        return NULL;
    }
    while (text.size > 0 && isspace((unsigned char)text.bytes[text.size - 1]))
        text.bytes[--text.size] = '\0';
    return text.bytes;
}

char *kp_sysfs_text(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = read_text(format, args);
    va_end(args);
    return text;
}

bool kp_sysfs_number(int64_t *value, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    KP_AUTO_FREE char *text = read_text(format, args);
    va_end(args);
    if (!text)
        return false;

    char *end;
    int64_t number = strtoll(text, &end, 0);
    if (end == text || *end) {
        errno = EINVAL;
        return false;
    }
    *value = number;
    return true;
}
