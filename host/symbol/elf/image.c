#include "symbol/elf/image.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "base/workers.h"

#include <endian.h>
#include <stdatomic.h>
#include <string.h>

#define FIRST_PART 2
#define MAX_PARTS 14

// Less than this is unpacked sooner than a thread wakes.
#define LEAST_SHARED_BYTES (256 << 10)

// At once: it holds up whoever wants to map memory meanwhile.
#define POPULATED_BYTES (4 << 20)

struct headers {
    Elf64_Ehdr file;
    Elf64_Shdr sections[FIRST_PART + MAX_PARTS]; // the null section, the names, then those chosen
};

static uint64_t padded(uint64_t size)
{
    return (size + KP_IMAGE_PADDING + 7) / 8 * 8;
}

// Makes room for `parts`, of which it reads only the names and sizes, and leaves `elf` unset.
static bool lay_out(struct kp_image *image, const GElf_Ehdr *model,
                    const struct kp_image_part *parts, size_t count)
{
    const int our_order = BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB;
    if (count == 0 || count > MAX_PARTS || model->e_ident[EI_DATA] != our_order)
        return false;
    struct headers headers = {0};
    KP_AUTO_BUFFER struct kp_buffer name_table = {0};
    kp_buffer_append(&name_table, "", 1);
    uint64_t size = sizeof headers;
    for (size_t i = 0; i < count; i++) {
        headers.sections[FIRST_PART + i] = (Elf64_Shdr){.sh_name = (Elf64_Word)name_table.size,
                                                        .sh_type = SHT_PROGBITS,
                                                        .sh_offset = size,
                                                        .sh_size = parts[i].bytes.size};
        kp_buffer_append(&name_table, parts[i].name, strlen(parts[i].name) + 1);
        size += padded(parts[i].bytes.size);
    }
    headers.sections[1] =
        (Elf64_Shdr){.sh_type = SHT_STRTAB, .sh_offset = size, .sh_size = name_table.size};
    headers.file = (Elf64_Ehdr){.e_type = model->e_type,
                                .e_machine = model->e_machine,
                                .e_version = EV_CURRENT,
                                .e_shoff = offsetof(struct headers, sections),
                                .e_ehsize = sizeof(Elf64_Ehdr),
                                .e_shentsize = sizeof(Elf64_Shdr),
                                .e_shnum = (Elf64_Half)(FIRST_PART + count),
                                .e_shstrndx = 1};
    memcpy(headers.file.e_ident, model->e_ident, EI_NIDENT);
    headers.file.e_ident[EI_CLASS] = ELFCLASS64;

    image->size = size + name_table.size;
    image->bytes = kp_with_huge_pages(calloc(image->size, 1), image->size);
    if (!image->bytes)
        return false;
    memcpy(image->bytes, &headers, sizeof headers);
    memcpy(image->bytes + size, name_table.bytes, name_table.size);
    return true;
}

static char *room_of(const struct kp_image *image, size_t part)
{
    return image->bytes + ((struct headers *)image->bytes)->sections[FIRST_PART + part].sh_offset;
}

static bool finish(struct kp_image *image, bool is_filled)
{
    image->elf = is_filled ? elf_memory(image->bytes, image->size) : NULL;
    if (!image->elf)
        kp_image_free(image);
    return image->elf;
}

struct filling {
    const struct kp_image *image;
    const struct kp_extent *extents;
    void *packed[MAX_PARTS];
    size_t largest_first[MAX_PARTS];
    atomic_bool has_failed;
};

// From the end, since the section is being written from its start.
static void populate(char *room, size_t size)
{
    for (; size > POPULATED_BYTES; size -= POPULATED_BYTES)
        kp_populated(room + size - POPULATED_BYTES, POPULATED_BYTES);
}

// A section can be unpacked by only one thread, so all wait for the largest. The second turn spares
// that thread its page faults.
static void take_turn(void *context, size_t turn, size_t slot)
{
    (void)slot;
    struct filling *filling = context;
    size_t part = filling->largest_first[turn > 0 ? turn - 1 : 0];
    const struct kp_extent *extent = &filling->extents[part];
    char *room = room_of(filling->image, part);
    if (turn == 1) {
        populate(room, extent->compression ? extent->size : 0);
        return;
    }
    if (!kp_extent_unpack(extent, filling->packed[part], room))
        filling->has_failed = true;
    free(filling->packed[part]);
    filling->packed[part] = NULL;
}

static bool fill(const struct kp_image *image, const struct kp_binary *binary,
                 const struct kp_extent *extents, size_t count)
{
    struct filling filling = {.image = image, .extents = extents};
    bool is_read = true;
    for (size_t part = 0; is_read && part < count; part++) {
        is_read =
            kp_binary_fetch(binary, &extents[part], room_of(image, part), &filling.packed[part]);
        size_t turn = part;
        for (; turn > 0 && extents[filling.largest_first[turn - 1]].size < extents[part].size;
             turn--)
            filling.largest_first[turn] = filling.largest_first[turn - 1];
        filling.largest_first[turn] = part;
    }
    size_t turns = is_read ? count + 1 : 0;
    if (image->size >= LEAST_SHARED_BYTES) {
        kp_parallel(turns, take_turn, &filling);
    } else {
        for (size_t turn = 0; turn < turns; turn++)
            take_turn(&filling, turn, 0);
    }
    for (size_t part = 0; part < count; part++)
        free(filling.packed[part]);
    return is_read && !filling.has_failed;
}

bool kp_image_build(struct kp_image *image, const struct kp_binary *binary,
                    const char *const *names)
{
    struct kp_extent extents[MAX_PARTS];
    struct kp_image_part parts[MAX_PARTS] = {0};
    size_t count = 0;
    for (; *names && count < MAX_PARTS; names++) {
        if (!kp_binary_locate(binary, *names, &extents[count]))
            continue;
        parts[count] = (struct kp_image_part){*names, {NULL, extents[count].size}};
        count++;
    }
    return finish(image, lay_out(image, &binary->header, parts, count) &&
                             fill(image, binary, extents, count));
}

bool kp_image_assemble(struct kp_image *image, const GElf_Ehdr *model,
                       const struct kp_image_part *parts, size_t count)
{
    struct kp_image_part kept[MAX_PARTS] = {0};
    size_t kept_count = 0;
    for (size_t i = 0; i < count && kept_count < MAX_PARTS; i++) {
        if (parts[i].bytes.size > 0)
            kept[kept_count++] = parts[i];
    }
    bool has_room = lay_out(image, model, kept, kept_count);
    for (size_t i = 0; has_room && i < kept_count; i++)
        memcpy(room_of(image, i), kept[i].bytes.data, kept[i].bytes.size);
    return finish(image, has_room);
}

const char *kp_image_section(const struct kp_image *image, const char *name, size_t *size)
{
    const struct headers *headers = (const struct headers *)image->bytes;
    const char *names = image->bytes + headers->sections[1].sh_offset;
    for (size_t i = FIRST_PART; i < headers->file.e_shnum; i++) {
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
