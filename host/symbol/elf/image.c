#include "symbol/elf/image.h"

#include "base/buffer.h"
#include "base/memory.h"

#include <endian.h>
#include <string.h>

#define MAX_SECTIONS 16

struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[MAX_SECTIONS]; // the null section, the names, then those chosen
};

static uint64_t padded(uint64_t size)
{
    return (size + KP_IMAGE_PADDING + 7) / 8 * 8;
}

bool kp_image_build(struct kp_image *image, const struct kp_binary *binary,
                    const char *const *names)
{
    const int our_order = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB;
    struct headers headers = {0};
    struct kp_extent extents[MAX_SECTIONS];
    KP_AUTO_BUFFER struct kp_buffer name_table = {0};
    kp_buffer_append(&name_table, "", 1);
    uint64_t size = sizeof headers;
    uint16_t count = 2;
    for (; *names && count < MAX_SECTIONS; names++) {
        if (!kp_binary_locate(binary, *names, &extents[count]))
            continue;
        headers.sections[count] = (Elf64_Shdr){.sh_name = (Elf64_Word)name_table.size,
                                               .sh_type = SHT_PROGBITS,
                                               .sh_offset = size,
                                               .sh_size = extents[count].size};
        kp_buffer_append(&name_table, *names, strlen(*names) + 1);
        size += padded(extents[count++].size);
    }
    if (count == 2 || binary->header.e_ident[EI_DATA] != our_order)
        return false;
    headers.sections[1] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = size, .sh_size = name_table.size};
    size += name_table.size;
    headers.file = (Elf64_Ehdr){.e_type = binary->header.e_type,
                                .e_machine = binary->header.e_machine,
                                .e_version = EV_CURRENT,
                                .e_shoff = offsetof(struct headers, sections),
                                .e_ehsize = sizeof(Elf64_Ehdr),
                                .e_shentsize = sizeof(Elf64_Shdr),
                                .e_shnum = count,
                                .e_shstrndx = 1};
    memcpy(headers.file.e_ident, binary->header.e_ident, EI_NIDENT);
    headers.file.e_ident[EI_CLASS] = ELFCLASS64;

    image->bytes = kp_with_huge_pages(calloc(size, 1), size);
    bool whole = image->bytes;
    for (uint16_t i = 2; whole && i < count; i++)
        whole =
            kp_binary_extract(binary, &extents[i], image->bytes + headers.sections[i].sh_offset);
    if (whole) {
        memcpy(image->bytes, &headers, sizeof headers);
        memcpy(image->bytes + headers.sections[1].sh_offset, name_table.bytes, name_table.size);
        image->size = size;
        image->elf = elf_memory(image->bytes, size);
    }
    if (!image->elf)
        kp_image_free(image);
    return image->elf;
}

const char *kp_image_section(const struct kp_image *image, const char *name, size_t *size)
{
    const struct headers *headers = (const struct headers *)image->bytes;
    const char *names = image->bytes + headers->sections[1].sh_offset;
    for (size_t i = 2; i < headers->file.e_shnum; i++) {
        *size = headers->sections[i].sh_size;
        if (strcmp(names + headers->sections[i].sh_name, name) == 0)
            return image->bytes + headers->sections[i].sh_offset;
    }
    *size = 0;
    return "";
}

void kp_image_free(struct kp_image *image)
{
    elf_end(image->elf);
    free(image->bytes);
    *image = (struct kp_image){0};
}
