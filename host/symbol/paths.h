// Opening paths that a profiled process chose or controls. Each gives a descriptor, or -1.
#pragma once

#include <stddef.h>
#include <sys/types.h>

// Where a root is wanted, these two stand for our own, with our working directory. Only the second
// follows the links of /proc into other roots and open files: it is for paths that the user or the
// host chose, and for files that are then proved to be the ones wanted.
#define KP_OWN_ROOT (-1)
#define KP_ANY_ROOT (-2)

// An O_PATH descriptor, found without leaving `root`, whatever links lie on the way.
int kp_path_locate(int root, const char *path);

// The same for an entry of /proc/PID, such as "root" or "exe".
int kp_path_locate_in_proc(pid_t pid, const char *name);

// Opens for reading what `located` refers to, if that is a file with stored content; else errno is
// ENOEXEC or EISDIR. A FIFO would block, a device or a file of /proc may act on being read, and a
// file with vast holes costs its maker nothing. Closes `located`, which may be -1.
int kp_path_reopen(int located);

// kp_path_locate and kp_path_reopen. `path` may also be written from our root, as /proc/PID/maps
// spells those of a chrooted process.
int kp_path_open(int root, const char *path);

// The content of such a file, with a zero byte after it; NULL if it has over `most` bytes, or `fd`
// is -1. The caller frees it.
char *kp_path_read(int fd, size_t most, size_t *size);

// The path of an open file as the kernel spells it, or NULL. The caller frees it.
char *kp_path_of(int fd);

// Records, on any thread, that a file was left unopened for want of descriptors. The functions
// above do so themselves.
void kp_path_note_shortage(void);

// Warns if that has happened. For the loop thread only.
void kp_path_warn_of_shortage(void);

// The part after the last slash.
const char *kp_path_base(const char *path);

// A copy of `path` without the " (deleted)" that the kernel appends. The caller frees it.
char *kp_path_undeleted(const char *path);
