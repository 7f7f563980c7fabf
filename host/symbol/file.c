#include "symbol/file.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/sysfs.h"
#include "symbol/paths.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// Linkers put the headers and the build id in the first page.
#define HEAD_SIZE 4096

static atomic_size_t file_count;

struct kp_file *kp_file_new(enum kp_file_kind kind, int fd)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && file_count >= limit.rlim_cur / 2) {
        kp_path_note_shortage();
        kp_fd_close(&fd);
        return NULL;
    }
    file_count++;
    struct kp_file *file = KP_NEW(struct kp_file);
    atomic_init(&file->references, 1);
    file->kind = kind;
    file->fd = fd;
    return file;
}

struct kp_file *kp_file_new_elf(int fd)
{
    static const char build_id_note[] = {NT_GNU_BUILD_ID, 0, 0, 0, 'G', 'N', 'U', 0};
    char head[HEAD_SIZE];
    struct stat status;
    ssize_t size = fd >= 0 && fstat(fd, &status) == 0 ? pread(fd, head, sizeof head, 0) : -1;
    if (size < SELFMAG || memcmp(head, ELFMAG, SELFMAG) != 0) {
        kp_fd_close(&fd);
        return NULL;
    }
    struct kp_file *file = kp_file_new(KP_FILE_ELF, fd);
    if (!file)
        return NULL;
    file->size = (uint64_t)status.st_size;
    file->modified_ns = kp_timespec_ns(status.st_mtim);
    file->head_hash = kp_hash_bytes(head, (size_t)size);
    file->head_has_build_id = memmem(head, (size_t)size, build_id_note, sizeof build_id_note);
    uint64_t parts[] = {status.st_dev, status.st_ino, file->size, file->modified_ns,
                        file->head_hash};
    file->identity = kp_hash_bytes(parts, sizeof parts);
    return file;
}

uint64_t kp_directory_identity(int fd, const char *path)
{
    struct statx status = {0};
    statx(fd, path, AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status);
    uint64_t parts[] = {status.stx_mnt_id, status.stx_dev_major, status.stx_dev_minor,
                        status.stx_ino};
    return kp_hash_bytes(parts, sizeof parts);
}

struct kp_file *kp_file_new_root(int fd)
{
    if (fd >= 0 && kp_directory_identity(fd, "") != kp_directory_identity(AT_FDCWD, "/"))
        return kp_file_new(KP_FILE_DIRECTORY, fd);
    kp_fd_close(&fd);
    return NULL;
}

struct kp_file *kp_file_retain(struct kp_file *file)
{
    if (file)
        file->references++;
    return file;
}

void kp_file_release(struct kp_file *file)
{
    while (file && --file->references == 0) {
        struct kp_file *parent = file->parent;
        if (file->watch)
            file->end_watch(file->watch);
        kp_file_release(file->root);
        kp_fd_close(&file->fd);
        free(file);
        file_count--;
        file = parent;
    }
}

bool kp_file_is_intact(const struct kp_file *file)
{
    char head[HEAD_SIZE];
    struct stat status;
    ssize_t size = pread(file->fd, head, sizeof head, 0);
    if (size < 0 || fstat(file->fd, &status) != 0 || (uint64_t)status.st_size != file->size ||
        kp_hash_bytes(head, (size_t)size) != file->head_hash)
        return false;
    // A build id shows that a file was only touched.
    return file->head_has_build_id || kp_timespec_ns(status.st_mtim) == file->modified_ns;
}

bool kp_fd_is_elf(int fd)
{
    char magic[SELFMAG];
    return pread(fd, magic, sizeof magic, 0) == sizeof magic && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

bool kp_path_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon",    "[heap]",         "[stack", "[anon",
                                           "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < KP_COUNT(prefixes); i++) {
        if (path[0] == prefixes[i][0] && path[1] == prefixes[i][1] &&
            strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return path[0] == '\0';
}

bool kp_path_is_memfd(const char *path)
{
    return fnmatch("/memfd:*", path, 0) == 0;
}

bool kp_path_is_jitdump(const char *path)
{
    const char *base = kp_path_base(path);
    return base[0] == 'j' && fnmatch("jit-[0-9]*.dump", base, 0) == 0;
}
