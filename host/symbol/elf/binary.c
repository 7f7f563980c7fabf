#include "symbol/elf/binary.h"

#include "base/memory.h"
#include "base/sysfs.h"
#include "base/workers.h"

#include <elfutils/libdwelf.h>
#include <endian.h>
#include <libdeflate.h>
#include <lzma.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

// ELFCOMPRESS_ZSTD, which older headers lack.
#define COMPRESS_ZSTD 2

// 32-bit DWARF can address no more.
#define MAX_SECTION_SIZE (UINT64_C(4) << 30)

#define MAX_UNPACKED_FILE_SIZE (256 << 20)

// A large section is read by all workers, a piece each.
#define PIECE_BYTES (4 << 20)

// Large sections pack by 3 to 15. A small file must not unpack into all our memory.
#define MAX_PACKING 64
#define FREELY_PACKED_SIZE (UINT64_C(64) << 20)

struct kp_binary *kp_binary_open(int fd, bool owns_fd)
{
    if (fd < 0)
        return NULL;
    elf_version(EV_CURRENT);
    struct kp_binary *binary = KP_NEW(struct kp_binary);
    binary->fd = fd;
    binary->owns_fd = owns_fd;
    binary->elf = elf_begin(fd, ELF_C_READ, NULL);
    struct stat status;
    if (!gelf_getehdr(binary->elf, &binary->header) || fstat(fd, &status) != 0) {
        kp_binary_close(&binary);
        return NULL;
    }
    binary->size = (uint64_t)status.st_size;
    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(binary->elf, &id);
    if (id_size > 0)
        kp_build_id_format(binary->build_id, id, (size_t)id_size);
    return binary;
}

struct kp_binary *kp_binary_from_bytes(const void *bytes, size_t size)
{
    int fd = memfd_create("elf", MFD_CLOEXEC);
    if (fd >= 0 && write(fd, bytes, size) != (ssize_t)size)
        kp_fd_close(&fd);
    return kp_binary_open(fd, true);
}

// The size of the result, or 0. Each library refuses the others' formats at their first bytes.
static size_t unpack(const uint8_t *packed, size_t size, uint8_t *into)
{
    uint64_t memory_limit = MAX_UNPACKED_FILE_SIZE;
    size_t taken = 0, made = 0;
    if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed, &taken, size, into, &made,
                                  MAX_UNPACKED_FILE_SIZE) == LZMA_OK)
        return made;
    made = ZSTD_decompress(into, MAX_UNPACKED_FILE_SIZE, packed, size);
    if (!ZSTD_isError(made))
        return made;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    if (!inflater ||
        libdeflate_gzip_decompress(inflater, packed, size, into, MAX_UNPACKED_FILE_SIZE, &made) !=
            LIBDEFLATE_SUCCESS)
        made = 0;
    libdeflate_free_decompressor(inflater);
    return made;
}

struct kp_binary *kp_binary_unpack(const void *packed, size_t size)
{
    // Only the pages that get written cost memory.
    uint8_t *bytes = malloc(MAX_UNPACKED_FILE_SIZE);
    size_t made = bytes ? unpack(packed, size, bytes) : 0;
    struct kp_binary *binary = made ? kp_binary_from_bytes(bytes, made) : NULL;
    free(bytes);
    return binary;
}

void kp_binary_close(struct kp_binary **binary)
{
    if (!*binary)
        return;
    elf_end((*binary)->elf);
    if ((*binary)->owns_fd)
        close((*binary)->fd);
    free((*binary)->path);
    free(*binary);
    *binary = NULL;
}

bool kp_binary_read(const struct kp_binary *binary, uint64_t offset, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(binary->fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

Elf_Scn *kp_binary_section(const struct kp_binary *binary, const char *name, GElf_Shdr *header)
{
    GElf_Shdr unwanted;
    header = header ? header : &unwanted;
    size_t names;
    if (elf_getshdrstrndx(binary->elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS)
            continue;
        const char *its_name = elf_strptr(binary->elf, names, header->sh_name);
        if (its_name && strcmp(its_name, name) == 0 && header->sh_offset <= binary->size &&
            header->sh_size <= KP_MIN(binary->size - header->sh_offset, MAX_SECTION_SIZE))
            return section;
    }
    return NULL;
}

// Reads the header of `size` bytes that precedes packed data, and leaves `extent` after it.
static bool take_header(const struct kp_binary *binary, struct kp_extent *extent, void *header,
                        size_t size)
{
    if (extent->stored_size < size || !kp_binary_read(binary, extent->offset, header, size))
        return false;
    extent->offset += size;
    extent->stored_size -= size;
    return true;
}

bool kp_binary_locate(const struct kp_binary *binary, const char *name, struct kp_extent *extent)
{
    GElf_Shdr header;
    KP_AUTO_FREE char *gnu_name = kp_format(".z%s", name + 1);
    bool is_gnu = !kp_binary_section(binary, name, &header);
    if (is_gnu && !kp_binary_section(binary, gnu_name, &header))
        return false;
    *extent = (struct kp_extent){header.sh_offset, header.sh_size, header.sh_size, 0};
    if (is_gnu) {
        uint32_t words[3]; // "ZLIB" and a big-endian size
        if (!take_header(binary, extent, words, sizeof words))
            return false;
        extent->compression = ELFCOMPRESS_ZLIB;
        extent->size = (uint64_t)be32toh(words[1]) << 32 | be32toh(words[2]);
    } else if (header.sh_flags & SHF_COMPRESSED) {
        union {
            Elf32_Chdr narrow;
            Elf64_Chdr wide;
        } packed;
        bool wide = binary->header.e_ident[EI_CLASS] == ELFCLASS64;
        if (!take_header(binary, extent, &packed, wide ? sizeof packed.wide : sizeof packed.narrow))
            return false;
        extent->compression = packed.narrow.ch_type;
        extent->size = wide ? packed.wide.ch_size : packed.narrow.ch_size;
    }
    uint64_t most = KP_MAX(extent->stored_size * MAX_PACKING, FREELY_PACKED_SIZE);
    return extent->size <= KP_MIN(most, MAX_SECTION_SIZE) &&
           (extent->compression || extent->size == extent->stored_size);
}

struct reading {
    const struct kp_binary *binary;
    const struct kp_extent *extent;
    char *into;
    atomic_bool has_failed;
};

static void read_piece(void *context, size_t index, size_t slot)
{
    (void)slot;
    struct reading *reading = context;
    size_t at = index * PIECE_BYTES, size = KP_MIN(reading->extent->stored_size - at, PIECE_BYTES);
    if (!kp_binary_read(reading->binary, reading->extent->offset + at,
                        kp_populated(reading->into + at, size), size))
        reading->has_failed = true;
}

bool kp_binary_fetch(const struct kp_binary *binary, const struct kp_extent *extent, void *into,
                     void **packed)
{
    *packed = NULL;
    if (extent->compression)
        into = *packed = kp_with_huge_pages(malloc(extent->stored_size + 1), extent->stored_size);
    struct reading reading = {binary, extent, into, !into};
    if (into)
        kp_parallel((extent->stored_size + PIECE_BYTES - 1) / PIECE_BYTES, read_piece, &reading);
    return !reading.has_failed;
}

bool kp_extent_unpack(const struct kp_extent *extent, const void *packed, void *into)
{
    if (!extent->compression)
        return true;
    if (extent->compression == COMPRESS_ZSTD)
        return ZSTD_decompress(into, extent->size, packed, extent->stored_size) == extent->size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool whole = inflater && extent->compression == ELFCOMPRESS_ZLIB &&
                 libdeflate_zlib_decompress(inflater, packed, extent->stored_size, into,
                                            extent->size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return whole;
}

char *kp_binary_load(const struct kp_binary *binary, const char *name, size_t *size)
{
    struct kp_extent extent;
    char *bytes = kp_binary_locate(binary, name, &extent) ? malloc(extent.size + 1) : NULL;
    KP_AUTO_FREE void *packed = NULL;
    if (!bytes || !kp_binary_fetch(binary, &extent, bytes, &packed) ||
        !kp_extent_unpack(&extent, packed, bytes)) {
        free(bytes);
        return NULL;
    }
    bytes[extent.size] = '\0';
    *size = extent.size;
    return bytes;
}
