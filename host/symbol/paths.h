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

// Records, on any thread, that a file was left unopened for want of descriptors. The functions
// above do so themselves.
void kp_path_note_shortage(void);

// Warns if that has happened. For the loop thread only.
void kp_path_warn_of_shortage(void);

// The part after the last slash.
const char *kp_path_base(const char *path);

// A copy of `path` without the " (deleted)" that the kernel appends. The caller frees it.
char *kp_path_undeleted(const char *path);
