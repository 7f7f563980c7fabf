// The inside of a kp_file, for this folder only.
#pragma once

#include "symbol/file.h"

#include <stdatomic.h>

enum kp_file_kind {
    KP_FILE_ELF,
    KP_FILE_FOLDER,  // a process's root or /tmp
    KP_FILE_JIT,     // a process with anonymous code; `fd` is its perf map, if there was one yet
    KP_FILE_JITDUMP, // `parent` is its KP_FILE_JIT
};

struct kp_file {
    atomic_int references;
    enum kp_file_kind kind;
    int fd;
    // Equal for equal content; for KP_FILE_JIT, for processes that would write the same perf map.
    uint64_t identity;
    struct kp_file *parent; // for KP_FILE_JIT, the process's /tmp
    struct kp_file *root;   // of the process, for KP_FILE_ELF and KP_FILE_JIT; NULL if it is ours

    // KP_FILE_ELF, as it was when caught.
    uint64_t size;
    uint64_t modified_ns;
    uint64_t head_hash;
    bool head_has_build_id;

    // KP_FILE_JIT.
    pid_t inner_pid;     // in its own pid namespace
    uint64_t started_ns; // on CLOCK_BOOTTIME

    // KP_FILE_JITDUMP.
    bool is_on_other_clock; // than the samples, so that its times say nothing
};

// These two take over `fd`. Files may hold half of the descriptors that we are allowed, so that
// a flood of binaries costs names and not the capture; beyond that the result is NULL.
struct kp_file *kp_file_new(enum kp_file_kind kind, int fd);
// NULL also if `fd` is negative or is no ELF file.
struct kp_file *kp_file_new_elf(int fd);

// Takes over `fd`, and gives the KP_FILE_FOLDER of a process's root; NULL if that is ours.
struct kp_file *kp_file_new_root(int fd);

// Equal for one folder on one mount.
uint64_t kp_folder_identity(int fd, const char *path);

// Takes NULL too.
struct kp_file *kp_file_retain(struct kp_file *file);

// Whether an ELF file still has the content that was caught, which `cp new old` would change.
bool kp_file_is_intact(const struct kp_file *file);

// Whether a mapping's path is that of memory with no file behind it.
bool kp_path_is_anonymous(const char *path);
// Some JITs map a memfd twice, so that no page is both writable and executable.
bool kp_path_is_memfd(const char *path);
bool kp_path_is_jitdump(const char *path);
