// Tells whether a source file is still the one that some code was built from.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#define KP_MD5_BYTES 16

// What a binary's own times say of when it was built.
struct kp_build_time {
    uint64_t modified_ns;
    bool is_in_place; // it was written where it is, and not unpacked with its old time
};

struct kp_build_time kp_build_time_of(const struct stat *binary);

// By `md5`, which DWARF 5 may give, or else by the times. Both may be NULL, and then it is not.
// `content` is that of `fd`.
bool kp_source_file_is_current(int fd, const char *content, size_t size, const uint8_t *md5,
                               const struct kp_build_time *built);
