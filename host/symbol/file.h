// The open file behind a mapping.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// A mapping as a record or /proc/PID/maps describes it.
struct kp_mapped {
    pid_t pid;
    uint64_t time_ns; // when it was made; 0 if it was there before we looked
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    const char *path; // as the kernel spells it: "//anon", "[vdso]", "/x (deleted)"
    dev_t device;
    uint64_t inode;
    uint64_t inode_generation; // 0 if unknown
    const uint8_t *build_id;   // from a recording; else NULL
    size_t build_id_size;
    bool executable;
};

enum kp_file_kind {
    KP_FILE_ELF,
    KP_FILE_DIRECTORY, // a process's root or /tmp
    KP_FILE_JIT,       // a process with anonymous code; in a recording, `fd` is its perf map
    KP_FILE_JITDUMP,   // `parent` is its KP_FILE_JIT
};

// Counted atomically: it may change threads.
struct kp_file {
    atomic_int references;
    enum kp_file_kind kind;
    int fd;
    // Equal for equal content; for KP_FILE_JIT, for processes that would write the same perf map.
    uint64_t identity;
    struct kp_file *parent; // for KP_FILE_JIT, the process's /tmp
    struct kp_file *root;   // of the process, for KP_FILE_ELF and KP_FILE_JIT; NULL if it is ours

    // KP_FILE_ELF, as it was when opened.
    uint64_t size;
    uint64_t modified_ns;
    uint64_t head_hash;
    bool head_has_build_id;

    // KP_FILE_JIT.
    pid_t pid;                  // 0 in a recording
    pid_t inner_pid;            // in its own pid namespace
    uint64_t started_ns;        // on CLOCK_BOOTTIME
    struct kp_map_watch *watch; // of its perf map; NULL in a recording
    void (*end_watch)(struct kp_map_watch *watch);

    // KP_FILE_JITDUMP.
    bool is_on_other_clock;  // than the samples, so that its times say nothing
    int64_t clock_offset_ns; // how far its process's time namespace is ahead of the samples
};

// These two take over `fd`. Files may hold half of the descriptors that we are allowed, so that
// a flood of binaries costs names and not the capture; beyond that the result is NULL.
struct kp_file *kp_file_new(enum kp_file_kind kind, int fd);
// NULL also if `fd` is negative or is no ELF file.
struct kp_file *kp_file_new_elf(int fd);

// Takes over `fd`, and gives the KP_FILE_DIRECTORY of a process's root; NULL if that is ours.
struct kp_file *kp_file_new_root(int fd);

// Equal for one directory on one mount.
uint64_t kp_directory_identity(int fd, const char *path);

// These take NULL too.
struct kp_file *kp_file_retain(struct kp_file *file);
void kp_file_release(struct kp_file *file);

// Whether an ELF file still has the content that was opened, which `cp new old` would change.
bool kp_file_is_intact(const struct kp_file *file);

// Whether an open file starts as an ELF file does.
bool kp_fd_is_elf(int fd);

// Whether a mapping's path is that of memory with no file behind it.
bool kp_path_is_anonymous(const char *path);
// Some JITs map a memfd twice, so that no page is both writable and executable.
bool kp_path_is_memfd(const char *path);
bool kp_path_is_jitdump(const char *path);
