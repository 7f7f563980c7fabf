// The kernel of a recording. Its names come from the first of these that can be shown to fit: the
// recording's own list, a kallsyms beside it, a vmlinux, the running kernel, or perf's cache.
// A kernel module that none of them covers is named by its own file.
#include "symbol/kernel/recorded.h"

#include "symbol/kernel/kallsyms.h"
#include "symbol/kernel/ko_file.h"
#include "symbol/kernel/running.h"
#include "symbol/kind.h"
#include "symbol/names.h"
#include "symbol/notes.h"
#include "symbol/object/object.h"
#include "symbol/object/search.h"
#include "symbol/string_pool.h"

#include <sys/utsname.h>
#include <unistd.h>

// Regions are searched in turn, once for each address that is named.
#define MAX_REGIONS 65536

struct region {
    struct kp_kernel_region recorded;
    const char *owner;
};

struct recorded_kernel {
    struct kp_module module;
    struct kp_notes *notes;
    struct kp_kernel_region core;
    KP_VEC(struct region) regions;
    const char *list; // or NULL
    struct kp_string_pool strings;
    struct kp_map objects; // the listings of .ko files, by the interned name of their region

    bool searched;
    struct kp_module *source; // of names; NULL if there is none
    uint64_t shift;           // from an address in the recording to one in `source`
};

void kp_kernel_add_region(struct kp_module *module, const struct kp_kernel_region *given)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    struct region region = {*given, module->path};
    region.recorded.name =
        kp_string_pool_intern(&kernel->strings, given->name, strlen(given->name));
    if (given->kind == KP_REGION_MODULE) {
        KP_AUTO_FREE char *owner = kp_kernel_object_owner(given->name);
        region.owner = kp_string_pool_intern(&kernel->strings, owner, strlen(owner));
    } else if (strncmp(given->name, "bpf_", 4) == 0) {
        region.owner = "[bpf]";
    }

    if (given->kind != KP_REGION_CORE && kernel->regions.count < MAX_REGIONS)
        KP_VEC_PUSH(&kernel->regions, region);
    else if (given->kind == KP_REGION_CORE && !kernel->core.name)
        kernel->core = region.recorded;
}

void kp_kernel_add_list(struct kp_module *module, const char *path)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    kernel->list = kp_string_pool_copy(&kernel->strings, path, strlen(path));
}

// NULL in the core. `*is_reused` says that another program was there at another time.
static const struct region *region_at(const struct recorded_kernel *kernel, uint64_t address,
                                      bool *is_reused)
{
    const struct region *found = NULL;
    *is_reused = false;
    KP_VEC_EACH (region, &kernel->regions) {
        const struct kp_kernel_region *recorded = &region->recorded;
        if (address < recorded->start || address >= recorded->end)
            continue;
        *is_reused |= found && found->recorded.kind == KP_REGION_PROGRAM &&
                      recorded->kind == KP_REGION_PROGRAM && found->recorded.name != recorded->name;
        // A module's size counts its data too, which may lie elsewhere.
        if (!found || recorded->start >= found->recorded.start)
            found = region;
    }
    return found;
}

static const char *recorded_build_id(struct kp_module *module)
{
    return kp_notes_find(((struct recorded_kernel *)module)->notes, KP_KERNEL_PATH)->build_id;
}

static bool has_reference(const struct recorded_kernel *kernel)
{
    return kernel->core.reference && kernel->core.name[0];
}

// Unless `may_move`, it must be of the same boot.
static bool try_list(struct recorded_kernel *kernel, const char *path, bool may_move)
{
    if (!path || access(path, R_OK) != 0)
        return false;
    uint64_t start = has_reference(kernel) ? kp_kallsyms_start(path, kernel->core.name) : 0;
    if (has_reference(kernel) && (!start || (!may_move && start != kernel->core.reference)))
        return false;
    kernel->source = kp_kernel_new_listed(path);
    kernel->shift = start - (start ? kernel->core.reference : 0);
    return true;
}

// The marks at the start of the code are neither functions nor variables, so no module lists them.
static bool symbol_value(Elf *elf, const char *name, uint64_t *value)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        Elf_Data *symbols = elf_getdata(section, NULL);
        GElf_Sym symbol;
        for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
            const char *found = elf_strptr(elf, header.sh_link, symbol.st_name);
            *value = symbol.st_value;
            if (found && strcmp(found, name) == 0)
                return true;
        }
    }
    return false;
}

static bool try_image(struct recorded_kernel *kernel, const char *path)
{
    const char *id = recorded_build_id(&kernel->module);
    struct kp_module *image = kp_object_new(&(struct kp_object_origin){
        .path = path, .build_id = id, .directory = kernel->notes->directory, .may_search = true});
    uint64_t start;
    bool fits =
        has_reference(kernel) && symbol_value(kp_module_elf(image), kernel->core.name, &start);
    if (!fits) {
        kp_module_release(image);
        return false;
    }
    kernel->source = image;
    kernel->shift = start - kernel->core.reference;
    return true;
}

static bool try_running(struct recorded_kernel *kernel)
{
    const struct kp_notes *notes = kernel->notes;
    const char *id = recorded_build_id(&kernel->module);
    if (!has_reference(kernel))
        return false;
    if (id[0])
        return strcmp(id, kp_running_kernel_build_id()) == 0 &&
               try_list(kernel, KP_OWN_KALLSYMS, true);
    // Kernels that do not move all start at one address, so more must agree.
    struct utsname ours;
    bool is_alike = notes->release ? uname(&ours) == 0 && strcmp(notes->release, ours.release) == 0
                                   : kp_kallsyms_ends_at(KP_OWN_KALLSYMS, kernel->core.end);
    return is_alike && try_list(kernel, KP_OWN_KALLSYMS, false);
}

static void find_source(struct recorded_kernel *kernel)
{
    const struct kp_notes *notes = kernel->notes;
    const char *id = recorded_build_id(&kernel->module), *directory = notes->directory;
    KP_AUTO_FREE char *given = directory ? kp_format("%s/kallsyms", directory) : NULL;
    KP_AUTO_FREE char *installed =
        kp_format("/usr/lib/debug/boot/vmlinux-%s", notes->release ? notes->release : "");
    KP_AUTO_FREE char *cached = kp_search_perf_cache(NULL, id, "kallsyms");
    KP_AUTO_FREE char *archived =
        directory ? kp_search_perf_cache(directory, id, "kallsyms") : NULL;
    kernel->searched = true;
    (void)(try_list(kernel, kernel->list, true) || (directory && try_image(kernel, "vmlinux")) ||
           try_list(kernel, given, true) || try_running(kernel) ||
           (id[0] && try_image(kernel, installed)) || try_list(kernel, archived, true) ||
           try_list(kernel, cached, true));
}

// The offset of `address` in `kernel->source`. A module's address holds for one boot only.
static bool translate(struct recorded_kernel *kernel, const struct region *region, uint64_t address,
                      uint64_t *offset)
{
    if (!kernel->searched)
        find_source(kernel);
    if (!kernel->source || (region && kernel->shift) ||
        !kp_module_offset(kernel->source, address + kernel->shift, offset))
        return false;
    const char *owner = kp_module_name(kernel->source, *offset);
    if (region)
        return strcmp(owner, region->owner) == 0;
    return owner[0] != '[' || strcmp(owner, kernel->module.path) == 0;
}

static const char *listed_function(const struct recorded_kernel *kernel,
                                   const struct region *region, uint64_t address)
{
    struct kp_module *core = kp_notes_find(kernel->notes, KP_KERNEL_PATH)->listing;
    struct kp_module *own =
        region ? kp_notes_find(kernel->notes, region->recorded.name)->listing : NULL;
    const char *name = own ? kp_module_function(own, address - region->recorded.start) : NULL;
    if (!name && own)
        name = kp_module_function(own, address);
    return !name && core ? kp_module_function(core, address) : name;
}

static const char *function_of_object(struct recorded_kernel *kernel, const struct region *region,
                                      uint64_t address)
{
    struct kp_map_entry *entry = kp_map_put(&kernel->objects, (uintptr_t)region->recorded.name);
    if (!entry->pointer)
        entry->pointer = kp_kernel_object_list(kernel->notes, region->recorded.name);
    return kp_module_function(entry->pointer, address - region->recorded.start);
}

static const char *recorded_function(struct kp_module *module, uint64_t address)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    bool is_reused;
    const struct region *region = region_at(kernel, address, &is_reused);
    if (region && region->recorded.kind == KP_REGION_PROGRAM)
        return is_reused ? NULL : region->recorded.name;
    const char *name = listed_function(kernel, region, address);
    uint64_t offset;
    // Past the core lies code that came and went unrecorded, and reading a list that far is slow.
    const struct kp_kernel_region *core = &kernel->core;
    bool is_stray = !region && core->start < core->end && address >= core->end;
    if (!name && !is_stray && translate(kernel, region, address, &offset))
        name = kp_module_function(kernel->source, offset);
    return !name && region ? function_of_object(kernel, region, address) : name;
}

static size_t recorded_frames(struct kp_module *module, uint64_t address,
                              struct kp_source_frame *frames)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    uint64_t offset;
    if (!region_at(kernel, address, &(bool){0}) && translate(kernel, NULL, address, &offset))
        return kp_module_frames(kernel->source, offset, frames);
    const char *function = recorded_function(module, address);
    frames[0] = (struct kp_source_frame){.func = function, .symbol = function};
    return 1;
}

// A recording that has the core's names may need no other source.
static void recorded_find_files(struct kp_module *module, bool with_frames)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    if (!kernel->searched && !kp_notes_find(kernel->notes, KP_KERNEL_PATH)->listing)
        find_source(kernel);
    if (kernel->source)
        kernel->source->kind->find_files(kernel->source, with_frames);
}

static void recorded_prepare(struct kp_module *module, uint64_t *addresses, size_t count,
                             bool with_frames)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    struct kp_module *source = kernel->source;
    if (!source)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        kept += addresses[i] >= kernel->core.start && addresses[i] < kernel->core.end &&
                kp_module_offset(source, addresses[i] + kernel->shift, &addresses[kept]);
    }
    source->kind->prepare(source, addresses, kept, with_frames);
}

static const char *recorded_data_symbol(struct kp_module *module, uint64_t address,
                                        uint64_t *within)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    uint64_t offset;
    return translate(kernel, region_at(kernel, address, &(bool){0}), address, &offset)
               ? kp_module_data_symbol(kernel->source, offset, within)
               : NULL;
}

static const char *recorded_name(struct kp_module *module, uint64_t address)
{
    const struct region *region = region_at((struct recorded_kernel *)module, address, &(bool){0});
    return region ? region->owner : module->path;
}

static bool recorded_region(struct kp_module *module, uint64_t address,
                            struct kp_kernel_region *out)
{
    const struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    const struct region *region = region_at(kernel, address, &(bool){0});
    *out = region ? region->recorded : kernel->core;
    return out->name;
}

static void recorded_clear(struct kp_module *module)
{
    struct recorded_kernel *kernel = (struct recorded_kernel *)module;
    kp_module_release(kernel->source);
    kp_notes_release(kernel->notes);
    for (struct kp_map_entry *entry = NULL; (entry = kp_map_next(&kernel->objects, entry));)
        kp_module_release(entry->pointer);
    kp_map_free(&kernel->objects);
    KP_VEC_FREE(&kernel->regions);
    kp_string_pool_free(&kernel->strings);
}

struct kp_module *kp_recorded_kernel_new(struct kp_notes *notes)
{
    static const struct kp_module_kind kind = {
        .name = recorded_name,
        .vaddr = kp_same_address,
        .function = recorded_function,
        .data_symbol = recorded_data_symbol,
        .frames = recorded_frames,
        .offset = kp_same_address,
        .region = recorded_region,
        .kernel_build_id = recorded_build_id,
        .find_files = recorded_find_files,
        .prepare = recorded_prepare,
        .clear = recorded_clear,
    };
    struct recorded_kernel *kernel = kp_module_new(sizeof *kernel, &kind, "[kernel]");
    kernel->notes = notes;
    notes->references++;
    return &kernel->module;
}
