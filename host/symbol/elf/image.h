// An ELF file in memory that holds only chosen sections of another, unpacked. Given the file
// itself, libdw would inflate every debug section, and half of them describe only variables.
#pragma once

#include "base/scan.h"
#include "symbol/elf/binary.h"

// Zero bytes after each section end a string or a number that a damaged one leaves open.
#define KP_IMAGE_PADDING 32

// Zeroed, it is empty.
struct kp_image {
    Elf *elf;
    char *bytes;
    size_t size;
};

// `names` ends with NULL. Sections that `binary` lacks are left out. Fails if none is left, if one
// is damaged, or if the file's byte order is not ours.
bool kp_image_build(struct kp_image *image, const struct kp_binary *binary,
                    const char *const *names);

// A section that is already in memory.
struct kp_image_part {
    const char *name;
    struct kp_bytes bytes;
};

// The same from copies of `parts`, less the empty ones, for the machine of `model`.
bool kp_image_assemble(struct kp_image *image, const GElf_Ehdr *model,
                       const struct kp_image_part *parts, size_t count);

// The bytes of a section, with zero bytes after them; none if the image lacks it.
const char *kp_image_section(const struct kp_image *image, const char *name, size_t *size);

void kp_image_free(struct kp_image *image);
