// One open ELF file. It is read and never mapped, since its owner may truncate it.
#pragma once

#include "base/macros.h"
#include "symbol/build_id.h"

#include <gelf.h>
#include <stdbool.h>

struct kp_binary {
    int fd;
    bool owns_fd;
    char *path; // where a search found it, else NULL
    int root;   // that `path` lies in
    Elf *elf;
    GElf_Ehdr header;
    uint64_t size;
    char build_id[KP_BUILD_ID_TEXT]; // hexadecimal; empty if there is none
};

// NULL if `fd` is negative or is no ELF file. An owned `fd` is closed on failure too.
struct kp_binary *kp_binary_open(int fd, bool owns_fd);
struct kp_binary *kp_binary_from_bytes(const void *bytes, size_t size);
// From a whole file that xz, zstd or gzip has packed. NULL if it would take over 256 MiB.
struct kp_binary *kp_binary_unpack(const void *packed, size_t size);

// Takes NULL too, and leaves NULL.
void kp_binary_close(struct kp_binary **binary);
#define KP_AUTO_BINARY KP_CLEANUP(kp_binary_close)

// Reads exactly `size` bytes.
bool kp_binary_read(const struct kp_binary *binary, uint64_t offset, void *bytes, size_t size);

// The section of that name, if it has bytes in the file. `header` may be NULL.
Elf_Scn *kp_binary_section(const struct kp_binary *binary, const char *name, GElf_Shdr *header);

// Where a section's bytes lie, and how they are packed.
struct kp_extent {
    uint64_t offset;
    uint64_t stored_size;
    uint64_t size;
    uint32_t compression; // 0, or an ELFCOMPRESS_ value
};

// Finds ".debug_x" under the name ".zdebug_x" too.
bool kp_binary_locate(const struct kp_binary *binary, const char *name, struct kp_extent *extent);

// These two together write `extent->size` bytes at `into`. The first reads the file, and sets
// `*packed` to NULL or to a block for the second, which the caller frees even after a failure.
bool kp_binary_fetch(const struct kp_binary *binary, const struct kp_extent *extent, void *into,
                     void **packed);
bool kp_extent_unpack(const struct kp_extent *extent, const void *packed, void *into);

// A section's bytes and a zero byte, or NULL. The caller frees them.
char *kp_binary_load(const struct kp_binary *binary, const char *name, size_t *size);
