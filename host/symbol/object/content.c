// The content of an ELF module: finding its file, its segments, and its bytes.
#include "base/console.h"
#include "symbol/object/object.h"
#include "symbol/object/state.h"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES 4096
#define MOST_SLAB_PAGES 64

struct kp_search kp_object_search(const struct kp_object *object, bool may_download)
{
    return (struct kp_search){object->module.path, object->build_id, object->directory,
                              object->module.root, may_download,     false};
}

bool kp_object_is_intact(const struct kp_object *object)
{
    if (!object->file || kp_file_is_intact(object->file))
        return true;
    kp_warn("%s was overwritten after it was loaded, so its code has no names\n"
            "  replace a program by renaming or deleting it, as `install` and linkers do",
            object->module.path);
    return false;
}

static struct kp_binary *open_own_vdso(void)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const Elf64_Ehdr *vdso = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!vdso)
        return NULL;
    return kp_binary_from_bytes(vdso, vdso->e_shoff + (size_t)vdso->e_shnum * vdso->e_shentsize);
}

// A debug file keeps its segments' addresses, and loses their offsets. Up to the code, linkers put
// each segment at the first offset that its alignment allows. Where a tool has rearranged a file
// that may not hold, so nothing after the first executable segment is kept.
static void restore_offsets(struct kp_object *object)
{
    uint64_t end = 0;
    for (size_t i = 0; i < object->segments.count; i++) {
        GElf_Phdr *segment = &object->segments.items[i];
        segment->p_offset = end + (segment->p_vaddr - end) % KP_MAX(segment->p_align, 1);
        segment->p_filesz = segment->p_memsz;
        end = segment->p_offset + segment->p_filesz;
        if (segment->p_flags & (PF_X | PF_W))
            object->segments.count = i + 1;
    }
}

void kp_object_note_build_time(struct kp_object *object, const struct kp_binary *binary)
{
    struct stat status;
    if (fstat(binary->fd, &status) != 0)
        return;
    // Stripping or installing a file makes it newer than its build.
    struct kp_build_time time = kp_build_time_of(&status);
    if (!object->built.modified_ns || time.modified_ns < object->built.modified_ns)
        object->built = time;
}

bool kp_object_load_content(struct kp_object *object)
{
    if (object->tried_content)
        return object->binary;
    object->tried_content = true;
    struct kp_search search = kp_object_search(object, true);
    if (object->is_own_vdso)
        object->binary = open_own_vdso();
    else if (object->file && kp_object_is_intact(object))
        object->binary = kp_binary_open(object->file->fd, false);
    else if (!object->file && object->may_search)
        object->binary = kp_search_loaded(&search);
    if (!object->binary && !object->file && object->may_search && object->build_id[0]) {
        object->binary = kp_search_debug(&search, NULL, ".symtab");
        object->is_debug_only = true;
    }
    if (!object->binary)
        return false;
    kp_object_note_build_time(object, object->binary);
    memcpy(object->build_id, object->binary->build_id, sizeof object->build_id);
    GElf_Phdr segment;
    for (int i = 0; i < PN_XNUM && gelf_getphdr(object->binary->elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD)
            KP_VEC_PUSH(&object->segments, segment);
    }
    if (object->is_debug_only)
        restore_offsets(object);
    return true;
}

struct kp_binary *kp_object_view_content(struct kp_object *object)
{
    return kp_object_load_content(object) && kp_object_is_intact(object)
               ? kp_binary_open(object->binary->fd, false)
               : NULL;
}

static bool vaddr_in_segments(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    struct kp_object *object = (struct kp_object *)module;
    kp_object_load_content(object);
    // A .bss has no bytes, so its offsets may also be those of a later segment, which then wins.
    // So may those of the padding that lld puts after the data that is read-only once relocated.
    const GElf_Phdr *found = NULL;
    bool has_bytes = false;
    KP_VEC_EACH (segment, &object->segments) {
        uint64_t within = offset - segment->p_offset;
        if (within < segment->p_filesz || (within < segment->p_memsz && !has_bytes))
            found = segment;
        has_bytes |= within < segment->p_filesz;
    }
    if (found)
        *vaddr = found->p_vaddr + (offset - found->p_offset);
    return found;
}

// Stands in the offset of an address that has no offset of its own, as in a debug file.
#define IS_VADDR (UINT64_C(1) << 62)

bool kp_object_vaddr(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    if (offset / IS_VADDR != 1)
        return vaddr_in_segments(module, offset, vaddr);
    *vaddr = offset - IS_VADDR;
    return true;
}

bool kp_object_offset(struct kp_module *module, uint64_t vaddr, uint64_t *offset)
{
    struct kp_object *object = (struct kp_object *)module;
    kp_object_load_content(object);
    KP_VEC_EACH (segment, &object->segments) {
        if (vaddr - segment->p_vaddr >= segment->p_memsz)
            continue;
        uint64_t back = 0;
        *offset = segment->p_offset + (vaddr - segment->p_vaddr);
        if (!vaddr_in_segments(module, *offset, &back) || back != vaddr)
            *offset = IS_VADDR + vaddr;
        return true;
    }
    return false;
}

struct kp_object *kp_object_with_content(struct kp_module *module)
{
    struct kp_object *object = module->kind == &kp_object_kind ? (struct kp_object *)module : NULL;
    return object && kp_object_load_content(object) && !object->is_debug_only ? object : NULL;
}

struct Elf *kp_module_elf(struct kp_module *module)
{
    const struct kp_object *object = kp_object_with_content(module);
    return object && kp_object_is_intact(object) ? object->binary->elf : NULL;
}

bool kp_module_stat(struct kp_module *module, struct stat *status)
{
    const struct kp_object *object = kp_object_with_content(module);
    return object && object->file && fstat(object->file->fd, status) == 0 &&
           kp_object_is_intact(object);
}

bool kp_module_segment(struct kp_module *module, uint64_t vaddr, uint64_t *start, uint64_t *end)
{
    const struct kp_object *object = kp_object_with_content(module);
    for (size_t i = 0; object && i < object->segments.count; i++) {
        *start = object->segments.items[i].p_vaddr;
        *end = *start + object->segments.items[i].p_memsz;
        if (vaddr >= *start && vaddr < *end)
            return true;
    }
    return false;
}

bool kp_module_code_segment(struct kp_module *module, const struct kp_mapped *part,
                            struct kp_mapped *code)
{
    const struct kp_object *object = kp_object_with_content(module);
    const GElf_Phdr *text = NULL;
    for (size_t i = 0; object && i < object->segments.count; i++) {
        const GElf_Phdr *segment = &object->segments.items[i];
        bool is_code = segment->p_flags & PF_X;
        text = is_code ? segment : text;
        uint64_t page_bytes = (uint64_t)getpagesize();
        if (!text || is_code != part->executable ||
            part->file_offset < segment->p_offset - segment->p_offset % page_bytes ||
            part->file_offset >= segment->p_offset + segment->p_filesz)
            continue;
        uint64_t load_bias = part->start - part->file_offset + segment->p_offset - segment->p_vaddr;
        uint64_t start = load_bias + text->p_vaddr, within = start % page_bytes;
        *code = (struct kp_mapped){.start = start - within,
                                   .end = start + text->p_filesz,
                                   .file_offset = text->p_offset - within};
        return true;
    }
    return false;
}

struct Elf *kp_module_debug_frame(struct kp_module *module)
{
    static const char *const sections[] = {".debug_frame", NULL};
    struct kp_object *object = kp_object_with_content(module);
    if (!object)
        return NULL;
    if (!object->tried_debug_frame && kp_object_is_intact(object) &&
        !kp_image_build(&object->debug_frame, object->binary, sections)) {
        struct kp_search search = kp_object_search(object, false);
        KP_AUTO_BINARY struct kp_binary *debug =
            kp_search_debug(&search, object->binary, sections[0]);
        if (debug)
            kp_image_build(&object->debug_frame, debug, sections);
    }
    object->tried_debug_frame = true;
    return object->debug_frame.elf;
}

// A fault for each fresh page would cost more than reading it.
static char *new_page(struct kp_object *object)
{
    if (object->free_pages == 0) {
        object->free_pages = KP_MIN(object->pages.count / 2 + 1, (size_t)MOST_SLAB_PAGES);
        KP_VEC_PUSH(&object->slabs, kp_populated(kp_realloc(NULL, object->free_pages, PAGE_BYTES),
                                                 object->free_pages * PAGE_BYTES));
    }
    return object->slabs.items[object->slabs.count - 1] + --object->free_pages * PAGE_BYTES;
}

static const char *load_page(struct kp_object *object, uint64_t start)
{
    const struct kp_map_entry *known = kp_map_find(&object->pages, start);
    if (known)
        return known->pointer;
    char *page = new_page(object);
    size_t size = KP_MIN(PAGE_BYTES, object->binary->size - start);
    if (!kp_binary_read(object->binary, start, page, size) || !kp_object_is_intact(object)) {
        object->free_pages++;
        page = NULL;
    }
    return kp_map_put(&object->pages, start)->pointer = page;
}

bool kp_module_read(struct kp_module *module, uint64_t offset, void *bytes, size_t size)
{
    struct kp_object *object = kp_object_with_content(module);
    if (!object || offset > object->binary->size || size > object->binary->size - offset)
        return false;
    for (size_t done = 0; done < size;) {
        size_t within = (offset + done) % PAGE_BYTES;
        size_t part = KP_MIN(size - done, PAGE_BYTES - within);
        const char *page = load_page(object, offset + done - within);
        if (!page)
            return false;
        memcpy((char *)bytes + done, page + within, part);
        done += part;
    }
    return true;
}
