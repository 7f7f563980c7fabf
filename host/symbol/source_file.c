#include "symbol/source_file.h"

#include "base/clock.h"

#include <md5.h>
#include <string.h>

// A linker sets the mode of its output after writing it.
#define LINKING_NS KP_NS_PER_S

struct kp_build_time kp_build_time_of(const struct stat *binary)
{
    uint64_t modified_ns = kp_timespec_ns(binary->st_mtim);
    return (struct kp_build_time){modified_ns,
                                  kp_timespec_ns(binary->st_ctim) - modified_ns < LINKING_NS};
}

static bool has_md5(const char *content, size_t size, const uint8_t *md5)
{
    MD5_CTX context;
    uint8_t digest[KP_MD5_BYTES];
    MD5Init(&context);
    MD5Update(&context, (const uint8_t *)content, size);
    MD5Final(digest, &context);
    return memcmp(digest, md5, sizeof digest) == 0;
}

bool kp_source_file_is_current(int fd, const char *content, size_t size, const uint8_t *md5,
                               const struct kp_build_time *built)
{
    if (md5)
        return has_md5(content, size, md5);
    struct stat status;
    if (!built || fstat(fd, &status) != 0)
        return false;
    // An older version that was moved into place shows only in the inode's time. Unpacking sets
    // that too, in no useful order.
    return kp_timespec_ns(status.st_mtim) <= built->modified_ns &&
           (!built->is_in_place || kp_timespec_ns(status.st_ctim) <= built->modified_ns);
}
