#include "symbol/loader/opener.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/proc.h"
#include "base/sysfs.h"
#include "symbol/file.h"
#include "symbol/jit/watch.h"
#include "symbol/paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

// What only the opener still holds is let go after this many new files, or this long. Directories
// stay longer, for the files of processes that exit before we hear of them.
#define SWEEP_FILES 64
#define SWEEP_NS (200 * KP_NS_PER_MS)
#define SWEEP_DIRECTORIES_NS (10 * KP_NS_PER_S)

// The maps hold a reference to each kp_file.
struct kp_opener {
    struct kp_map files;       // by what a mapping says of its file
    struct kp_map directories; // by identity
    struct kp_map jits;        // by pid
    uint64_t own_root;
    size_t added;
    uint64_t swept_ns, swept_directories_ns;
};

struct kp_opener *kp_opener_new(void)
{
    struct kp_opener *opener = KP_NEW(struct kp_opener);
    opener->own_root = kp_directory_identity(AT_FDCWD, "/");
    opener->swept_ns = opener->swept_directories_ns = kp_now_ns();
    return opener;
}

static bool keep_if_shared(struct kp_map_entry *entry, void *drop_all)
{
    struct kp_file *file = entry->pointer;
    if (!*(bool *)drop_all && file->references > 1)
        return true;
    kp_file_release(file);
    return false;
}

static void sweep(struct kp_opener *opener, bool drop_all)
{
    kp_map_filter(&opener->files, keep_if_shared, &drop_all);
    kp_map_filter(&opener->jits, keep_if_shared, &drop_all);
    opener->swept_ns = kp_now_ns();
    if (drop_all || opener->added >= SWEEP_FILES ||
        opener->swept_ns - opener->swept_directories_ns > SWEEP_DIRECTORIES_NS) {
        kp_map_filter(&opener->directories, keep_if_shared, &drop_all);
        opener->swept_directories_ns = opener->swept_ns;
    }
    opener->added = 0;
}

void kp_opener_sweep(struct kp_opener *opener)
{
    if (opener->added >= SWEEP_FILES || kp_now_ns() - opener->swept_ns > SWEEP_NS)
        sweep(opener, false);
}

void kp_opener_free(struct kp_opener *opener)
{
    if (!opener)
        return;
    sweep(opener, true);
    kp_map_free(&opener->files);
    kp_map_free(&opener->jits);
    kp_map_free(&opener->directories);
    free(opener);
}

// Gives `file`, which may be NULL, to `map` in place of what it held, and lends it back.
static struct kp_file *remember(struct kp_opener *opener, struct kp_map *map, uint64_t key,
                                struct kp_file *file)
{
    kp_file_release(kp_map_get(map, key));
    if (file)
        kp_map_put(map, key)->pointer = file;
    else
        kp_map_remove(map, key);
    opener->added++;
    return file;
}

// Takes over `fd`, and lends the one kp_file of that directory.
static struct kp_file *share_directory(struct kp_opener *opener, int fd)
{
    if (fd < 0)
        return NULL;
    uint64_t identity = kp_directory_identity(fd, "");
    struct kp_file *directory = kp_map_get(&opener->directories, identity);
    if (directory) {
        close(fd);
        return directory;
    }
    directory = kp_file_new(KP_FILE_DIRECTORY, fd);
    if (directory)
        directory->identity = identity;
    return remember(opener, &opener->directories, identity, directory);
}

// Lends the root of a process; NULL if it is ours or out of reach.
static struct kp_file *foreign_root(struct kp_opener *opener, pid_t pid)
{
    struct kp_file *root = share_directory(opener, kp_path_locate_in_proc(pid, "root"));
    return root && root->identity != opener->own_root ? root : NULL;
}

// Whether a file's time stamp lies between the mapping and now. One in the future proves nothing.
static bool is_after_mapping(uint64_t stamp_ns, const struct kp_mapped *mapped)
{
    uint64_t age_ns = kp_now_ns() - mapped->time_ns;
    uint64_t wall_ns = kp_clock_ns(CLOCK_REALTIME);
    return mapped->time_ns != 0 && stamp_ns <= wall_ns && wall_ns - stamp_ns < age_ns;
}

static bool is_mapped_inode(int located, const struct kp_mapped *mapped)
{
    struct statx status;
    if (statx(located, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0)
        return false;
    uint64_t born_ns = (uint64_t)status.stx_btime.tv_sec * KP_NS_PER_S + status.stx_btime.tv_nsec;
    if ((status.stx_mask & STATX_BTIME) && is_after_mapping(born_ns, mapped))
        return false;
    if (makedev(status.stx_dev_major, status.stx_dev_minor) == mapped->device)
        return status.stx_ino == mapped->inode;

    // These two show stat another device than they show a mapping, and overlayfs may put the
    // number of a layer in the top bits of an inode's.
    struct statfs system;
    if (fstatfs(located, &system) != 0)
        return false;
    if (system.f_type == OVERLAYFS_SUPER_MAGIC)
        return (uint32_t)status.stx_ino == (uint32_t)mapped->inode;
    return (uint32_t)system.f_type == BTRFS_SUPER_MAGIC && status.stx_ino == mapped->inode;
}

// Opens `located`, which it closes, if that is the file that was mapped.
static int open_if_mapped(int located, const struct kp_mapped *mapped)
{
    if (located >= 0 && !is_mapped_inode(located, mapped))
        kp_fd_close(&located);
    int fd = kp_path_reopen(located);
    // A new file often gets the number of one just deleted, but not its generation.
    long generation = 0;
    if (fd >= 0 && mapped->inode_generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
        (uint32_t)generation != (uint32_t)mapped->inode_generation)
        kp_fd_close(&fd);
    return fd;
}

// Without privileges, a deleted library or a memfd is in reach only if the process has it open.
static int open_among_descriptors(const struct kp_mapped *mapped)
{
    KP_AUTO_FREE char *path = kp_format("/proc/%d/fd", kp_proc_live_thread(mapped->pid));
    DIR *directory = opendir(path);
    if (!directory)
        return -1;
    int fd = -1;
    const struct dirent *entry;
    for (int tried = 0; fd < 0 && tried < 256 && (entry = readdir(directory)); tried++)
        fd = open_if_mapped(openat(dirfd(directory), entry->d_name, O_PATH | O_CLOEXEC), mapped);
    closedir(directory);
    return fd;
}

// `*found_in` is the process's foreign root, if it is known, and becomes that which had the file.
static int open_mapped(struct kp_opener *opener, const struct kp_mapped *mapped, const char *path,
                       struct kp_file **found_in)
{
    const struct kp_file *root = *found_in;
    int fd = open_if_mapped(kp_path_locate(root ? root->fd : KP_ANY_ROOT, path), mapped);
    if (fd < 0) {
        KP_AUTO_FREE char *name =
            kp_format("map_files/%" PRIx64 "-%" PRIx64, mapped->start, mapped->end);
        fd = open_if_mapped(kp_path_locate_in_proc(mapped->pid, name), mapped);
    }
    if (fd < 0)
        fd = open_if_mapped(kp_path_locate_in_proc(mapped->pid, "exe"), mapped);
    // /proc/PID/maps spells the paths of a chrooted process from our root.
    if (fd < 0 && root)
        fd = open_if_mapped(kp_path_locate(KP_ANY_ROOT, path), mapped);
    if (fd < 0)
        fd = open_among_descriptors(mapped);
    // A process that has gone may have shared its root with one that we saw alive.
    const struct kp_map_entry *entry = NULL;
    while (fd < 0 && (entry = kp_map_next(&opener->directories, entry))) {
        struct kp_file *directory = entry->pointer;
        fd = open_if_mapped(kp_path_locate(directory->fd, path), mapped);
        if (fd >= 0 && !root && directory->identity != opener->own_root)
            *found_in = directory;
    }
    return fd;
}

// When a process started, on CLOCK_BOOTTIME; 0 if it has gone.
static uint64_t start_time_ns(pid_t pid)
{
    KP_AUTO_FREE char *text = kp_sysfs_text("/proc/%d/stat", pid);
    const char *field = text ? strrchr(text, ')') : NULL;
    for (int number = 2; field && number < 22; number++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) * (KP_NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK)) : 0;
}

static pid_t inner_pid(pid_t pid)
{
    KP_AUTO_FREE char *text = kp_sysfs_text("/proc/%d/status", pid);
    char *line = text ? strstr(text, "\nNStgid:\t") : NULL;
    if (!line)
        return pid;
    *strchrnul(line + 1, '\n') = '\0';
    return (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
}

static struct kp_file *lend_jit(struct kp_opener *opener, pid_t pid)
{
    struct kp_file *jit = kp_map_get(&opener->jits, (uint64_t)pid);
    uint64_t started_ns = start_time_ns(pid);
    if (started_ns == 0 || (jit && jit->started_ns == started_ns))
        return jit;

    // /tmp is held apart from the root, which loses its mounts when their namespace ends.
    struct kp_file *root = foreign_root(opener, pid);
    struct kp_file *tmp =
        share_directory(opener, kp_path_locate(root ? root->fd : KP_ANY_ROOT, "/tmp"));
    pid_t inner = inner_pid(pid);
    jit = kp_file_new(KP_FILE_JIT, -1);
    if (jit) {
        struct stat status = {.st_ino = (ino_t)pid};
        if (tmp)
            fstat(tmp->fd, &status);
        uint64_t parts[] = {status.st_dev, status.st_ino, (uint64_t)inner};
        jit->identity = kp_hash_bytes(parts, sizeof parts);
        jit->parent = kp_file_retain(tmp);
        jit->root = kp_file_retain(root);
        jit->pid = pid;
        jit->inner_pid = inner;
        jit->started_ns = started_ns;
        kp_map_watch_start(jit, pid);
    }
    return remember(opener, &opener->jits, (uint64_t)pid, jit);
}

static struct kp_file *catch_jitdump(struct kp_opener *opener, const struct kp_mapped *mapped,
                                     const char *path)
{
    struct kp_file *jit = lend_jit(opener, mapped->pid);
    struct kp_file *root = jit ? jit->root : NULL;
    int fd = jit ? open_mapped(opener, mapped, path, &root) : -1;
    struct kp_file *dump = fd >= 0 ? kp_file_new(KP_FILE_JITDUMP, fd) : NULL;
    if (dump) {
        dump->parent = kp_file_retain(jit);
        dump->is_on_other_clock = !kp_clock_offset_of(mapped->pid, &dump->clock_offset_ns);
    }
    return dump;
}

// Reading the start of a data file would bring it into memory, and spare its process a fault.
static bool may_be_program(int fd, const struct kp_mapped *mapped, const char *path)
{
    struct stat status;
    return mapped->executable || strstr(kp_path_base(path), ".so") ||
           (fstat(fd, &status) == 0 && status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
}

// `*is_other_format` says that the file was opened, and is not ELF.
static struct kp_file *lend_elf(struct kp_opener *opener, const struct kp_mapped *mapped,
                                const char *path, bool *is_other_format)
{
    // While we hold a file, no other can take its number. The path is for btrfs, whose
    // subvolumes share a device and repeat each other's numbers.
    uint64_t parts[] = {mapped->device, mapped->inode, mapped->inode_generation,
                        kp_hash_bytes(path, strlen(path))};
    uint64_t key = kp_hash_bytes(parts, sizeof parts);
    struct kp_file *file = kp_map_get(&opener->files, key);
    if (!file || !kp_file_is_intact(file)) {
        struct kp_file *root = foreign_root(opener, mapped->pid);
        int fd = open_mapped(opener, mapped, path, &root);
        if (fd >= 0 && !may_be_program(fd, mapped, path))
            kp_fd_close(&fd);
        *is_other_format = fd >= 0 && mapped->executable && !kp_fd_is_elf(fd);
        file = kp_file_new_elf(fd);
        if (file)
            file->root = kp_file_retain(root);
        remember(opener, &opener->files, key, file);
    }
    return file && !is_after_mapping(file->modified_ns, mapped) ? file : NULL;
}

struct kp_file *kp_opener_catch(struct kp_opener *opener, const struct kp_mapped *mapped)
{
    kp_opener_sweep(opener);
    if (kp_path_is_anonymous(mapped->path))
        return mapped->executable ? kp_file_retain(lend_jit(opener, mapped->pid)) : NULL;
    if (mapped->path[0] != '/')
        return NULL;

    KP_AUTO_FREE char *path = kp_path_undeleted(mapped->path);
    if (kp_path_is_jitdump(path))
        return catch_jitdump(opener, mapped, path);
    // A perf map may also cover a file, such as a precompiled assembly of .NET.
    bool is_other_format = false;
    struct kp_file *file = lend_elf(opener, mapped, path, &is_other_format);
    if (!file && mapped->executable && (is_other_format || kp_path_is_memfd(path)))
        file = lend_jit(opener, mapped->pid);
    return kp_file_retain(file);
}
