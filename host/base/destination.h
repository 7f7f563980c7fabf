// Paths that the host writes to, in directories where other users may have left links.
//
// A link is followed only if it is ours or root's, or if its owner also owns what it leads to.
// Failures set errno, to KP_PLANTED where that rule forbids a path.
#pragma once

#include "base/error.h"

#include <errno.h>
#include <sys/stat.h>

#define KP_PLANTED ENOLINK

// An O_PATH descriptor of the directory of `path`, or -1. `*name` points to the rest of `path`.
int kp_destination_directory(const char *path, const char **name);

// Opens a file, pipe or device as a shell's `>` does, or gives -1. A new file is private.
int kp_destination_open(const char *path);

// Whether a file is ours, root's, or of the user who ran sudo.
bool kp_destination_is_ours(const struct stat *status);

// Gives a new file to the user who ran sudo, if one did: only its owner can read it.
void kp_destination_hand_over(int fd);

// As kp_fail_errno, but it knows KP_PLANTED.
bool kp_destination_fail(struct kp_error *err, int errnum, const char *action);
