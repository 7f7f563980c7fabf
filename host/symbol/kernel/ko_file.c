#include "symbol/kernel/ko_file.h"

#include "base/memory.h"
#include "base/sysfs.h"
#include "base/vec.h"
#include "symbol/listing.h"
#include "symbol/object/search.h"
#include "symbol/paths.h"

#include <fnmatch.h>
#include <string.h>

#define MAX_INDEX_BYTES (16 << 20)
#define NOT_PLACED UINT64_MAX

char *kp_kernel_object_owner(const char *path)
{
    const char *base = kp_path_base(path), *extension = strstr(base, ".ko");
    int length = (int)(extension ? (size_t)(extension - base) : strlen(base));
    char *name = base[0] == '[' ? kp_strdup(base) : kp_format("[%.*s]", length, base);
    for (char *dash = name; (dash = strchr(dash, '-'));)
        *dash = '_';
    return name;
}

// The path of "[name]" among the modules installed for the recorded release, or NULL.
static char *installed_path(const struct kp_notes *notes, const char *owner)
{
    KP_AUTO_FREE char *directory =
        kp_format("/lib/modules/%s", notes->release ? notes->release : "");
    KP_AUTO_FREE char *index = kp_format("%s/modules.order", directory);
    KP_AUTO_CLOSE int fd = kp_path_open(KP_OWN_ROOT, index);
    KP_AUTO_FREE char *lines = kp_path_read(fd, MAX_INDEX_BYTES, &(size_t){0});
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        KP_AUTO_FREE char *name = kp_kernel_object_owner(line);
        if (strcmp(name, owner) == 0)
            return kp_format("%s/%s", directory, line);
    }
    return NULL;
}

static struct kp_binary *find_file(const struct kp_notes *notes, const char *recorded)
{
    KP_AUTO_FREE char *path =
        recorded[0] == '[' ? installed_path(notes, recorded) : kp_strdup(recorded);
    if (!path)
        path = kp_format("%.*s.ko", (int)strcspn(recorded + 1, "]"), recorded + 1);
    const char *extension = strstr(kp_path_base(path), ".ko");
    static const char *const EXTENSIONS[] = {".ko", ".ko.xz", ".ko.gz", ".ko.zst"};
    struct kp_binary *found = NULL;
    for (size_t i = 0; extension && !found && i < KP_COUNT(EXTENSIONS); i++) {
        KP_AUTO_FREE char *variant =
            kp_format("%.*s%s", (int)(extension - path), path, EXTENSIONS[i]);
        found = kp_search_loaded(&(struct kp_search){
            .path = variant,
            .build_id = kp_notes_find(notes, recorded)->build_id,
            .directory = notes->directory,
            .root = KP_OWN_ROOT,
            .may_download = i == KP_COUNT(EXTENSIONS) - 1,
            .may_be_packed = true,
        });
    }
    return found;
}

typedef KP_VEC(uint64_t) section_starts;

// The loader starts a module with its code, section by section, less what only starts it up. It
// gives the sections for stubs a size of its own, so the place of all after those is unknown.
static section_starts lay_out(Elf *elf)
{
    section_starts starts = {0};
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    uint64_t end = 0;
    GElf_Shdr header;
    while (gelf_getshdr(elf_getscn(elf, starts.count), &header)) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (!name || fnmatch("@(.plt*|.stubs|.text.ftrace_trampoline)", name, FNM_EXTMATCH) == 0)
            break;
        bool stays = (header.sh_flags & SHF_ALLOC) && (header.sh_flags & SHF_EXECINSTR) &&
                     strncmp(name, ".init", strlen(".init")) != 0;
        if (stays)
            end += -end & (KP_MAX(header.sh_addralign, 1) - 1);
        KP_VEC_PUSH(&starts, stays ? end : NOT_PLACED);
        end += stays ? header.sh_size : 0;
    }
    return starts;
}

static void add_functions(struct kp_module *listing, const struct kp_binary *binary)
{
    section_starts starts = lay_out(binary->elf);
    GElf_Shdr table;
    Elf_Data *symbols = elf_getdata(kp_binary_section(binary, ".symtab", &table), NULL);
    GElf_Sym symbol;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(binary->elf, table.sh_link, symbol.st_name);
        if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size > 0 &&
            symbol.st_shndx < starts.count && starts.items[symbol.st_shndx] != NOT_PLACED)
            kp_listing_add(listing, starts.items[symbol.st_shndx] + symbol.st_value, symbol.st_size,
                           name, strlen(name));
    }
    KP_VEC_FREE(&starts);
}

struct kp_module *kp_kernel_object_list(const struct kp_notes *notes, const char *recorded)
{
    struct kp_module *listing = kp_listing_new(recorded, 0);
    KP_AUTO_BINARY struct kp_binary *binary = find_file(notes, recorded);
    if (binary && binary->header.e_type == ET_REL && !kp_notes_rule_out(notes, binary->elf))
        add_functions(listing, binary);
    return listing;
}
