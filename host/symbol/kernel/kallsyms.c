#include "symbol/kernel/kallsyms.h"

#include "base/sysfs.h"
#include "symbol/elf/binary.h"
#include "symbol/listing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

// Before the code, some kernels list a few hundred variables that each CPU has.
#define START_LINES 8192

bool kp_kallsyms_read(FILE *list, struct kp_kallsyms_line *line)
{
    while (list && fgets_unlocked(line->text, sizeof line->text, list)) {
        char *rest;
        line->address = strtoull(line->text, &rest, 16);
        if (strlen(rest) < 4)
            continue;
        line->type = rest[1];
        line->name = rest + 3;
        *strchrnul(line->name, '\n') = '\0';
        char *tab = strchr(line->name, '\t');
        line->owner = tab ? tab + 1 : NULL;
        if (tab)
            *tab = '\0';
        // Not functions: the padding before one, and Arm's marks for code and data.
        if (strncmp(line->name, "__pfx_", 6) != 0 && line->name[0] != '$')
            return true;
    }
    return false;
}

uint64_t kp_kallsyms_start(const char *path, const char *name)
{
    FILE *list = fopen(path, "re");
    if (!list)
        return 0;
    uint64_t address = 0;
    struct kp_kallsyms_line line;
    for (int count = 0; !address && count < START_LINES && kp_kallsyms_read(list, &line); count++)
        address = strcmp(line.name, name) == 0 ? line.address : 0;
    fclose(list);
    return address;
}

bool kp_kallsyms_ends_at(const char *path, uint64_t address)
{
    FILE *list = fopen(path, "re");
    if (!list)
        return false;
    bool found = false;
    for (struct kp_kallsyms_line line; !found && kp_kallsyms_read(list, &line);)
        found = line.address == address && strncmp(line.name, "_e", 2) == 0;
    fclose(list);
    return found;
}

const char *kp_running_kernel_build_id(void)
{
    static const char MARK[] = {NT_GNU_BUILD_ID, 0, 0, 0, 'G', 'N', 'U', 0};
    static char id[KP_BUILD_ID_TEXT];
    KP_AUTO_BUFFER struct kp_buffer notes = {0};
    KP_AUTO_CLOSE int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !kp_fd_read_all(fd, &notes) || notes.size < sizeof(Elf64_Nhdr))
        return "";
    // A note's size stands just before its type and name.
    const char *end = notes.bytes + notes.size;
    const char *mark = memmem(notes.bytes + 8, notes.size - 8, MARK, sizeof MARK);
    uint32_t size = 0;
    if (mark)
        memcpy(&size, mark - sizeof size, sizeof size);
    if (mark && size <= (size_t)(end - mark) - sizeof MARK)
        kp_build_id_format(id, mark + sizeof MARK, size);
    return id;
}

void kp_listing_add_kallsyms(struct kp_module *module, const char *text, size_t size)
{
    FILE *list = size ? fmemopen((void *)text, size, "r") : NULL;
    for (struct kp_kallsyms_line line; kp_kallsyms_read(list, &line);) {
        if (line.address && kp_kallsyms_is_code(line.type))
            kp_listing_add(module, line.address, 0, line.name, strlen(line.name));
    }
    if (list)
        fclose(list);
}
