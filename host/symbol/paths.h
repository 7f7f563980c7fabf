// Opening paths that a profiled process chose or controls. Each gives a descriptor, or -1.
#pragma once

// Stands for our own root and working folder where a root is wanted.
#define KP_OWN_ROOT (-1)

// An O_PATH descriptor, found without leaving `root`, whatever links lie on the way.
int kp_path_locate(int root, const char *path);

// Opens for reading what `located` refers to, if that is a regular file: a FIFO would block, and
// a device may act on being opened. Closes `located`, which may be -1.
int kp_path_reopen(int located);

// Both of the above.
int kp_path_open(int root, const char *path);

// The part after the last slash.
const char *kp_path_base(const char *path);

// A copy of `path` without the " (deleted)" that the kernel appends. The caller frees it.
char *kp_path_undeleted(const char *path);
