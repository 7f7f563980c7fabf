// Descriptors, and the small text files of /sys and /proc. On failure errno says why.
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

// The content of the file at the formatted path, less trailing white space; NULL on failure.
// The caller frees it.
char *kp_sysfs_text(const char *format, ...) KP_PRINTF(1);

// Reads a file that holds one decimal or 0x number. Leaves `value` alone on failure.
bool kp_sysfs_number(int64_t *value, const char *format, ...) KP_PRINTF(2);

// Appends everything up to the end of the file.
bool kp_fd_read_all(int fd, struct kp_buffer *into);

// Closes `*fd` unless it is negative, and sets it to -1. Keeps errno.
void kp_fd_close(int *fd);

// Closes a local descriptor when it leaves scope.
#define KP_AUTO_CLOSE KP_CLEANUP(kp_fd_close)
