#include "symbol/dwarf/debug_files.h"

#include "base/clock.h"
#include "base/hash.h"

#include <string.h>
#include <sys/stat.h>

static uint64_t hash_files(const struct kp_debug_files *files, bool with_inodes)
{
    const struct kp_binary *all[] = {files->debug, files->shared, files->package};
    uint64_t hash = 1;
    for (size_t i = 0; i < KP_COUNT(all); i++) {
        struct stat status = {0};
        if (all[i] && fstat(all[i]->fd, &status) == 0)
            hash = kp_hash_add(hash, kp_hash_bytes(all[i]->build_id, strlen(all[i]->build_id)));
        uint64_t facts[] = {(uint64_t)status.st_size, kp_timespec_ns(status.st_mtim),
                            with_inodes ? status.st_ino : 0,
                            with_inodes ? kp_timespec_ns(status.st_ctim) : 0};
        hash = kp_hash_add(hash, kp_hash_bytes(facts, sizeof(facts)));
    }
    return hash;
}

uint64_t kp_debug_files_identity(const struct kp_debug_files *files)
{
    return hash_files(files, false);
}

uint64_t kp_debug_files_version(const struct kp_debug_files *files)
{
    return hash_files(files, true);
}

void kp_debug_files_close(struct kp_debug_files *files)
{
    kp_binary_close(&files->debug);
    kp_binary_close(&files->shared);
    kp_binary_close(&files->package);
}
