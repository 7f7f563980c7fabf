// An ELF file in memory that holds only chosen sections of another, unpacked. Given the file
// itself, libdw would inflate every debug section, and half of them describe only variables.
#pragma once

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

// The bytes of a section, with zero bytes after them; none if the image lacks it.
const char *kp_image_section(const struct kp_image *image, const char *name, size_t *size);

void kp_image_free(struct kp_image *image);
