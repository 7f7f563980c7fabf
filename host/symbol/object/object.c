// The module of an ELF file: its content, symbols and DWARF, each read when first needed.
#include "symbol/object/object.h"

#include "base/console.h"
#include "base/workers.h"
#include "symbol/dwarf/source.h"
#include "symbol/dwarf/types.h"
#include "symbol/elf/golang.h"
#include "symbol/elf/image.h"
#include "symbol/elf/symtab.h"
#include "symbol/file.h"
#include "symbol/kind.h"
#include "symbol/object/search.h"
#include "symbol/paths.h"

#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE_BYTES 4096

struct object {
    struct kp_module module;
    struct kp_file *file;
    char *directory;
    char build_id[KP_BUILD_ID_TEXT];
    bool is_own_vdso, may_search;
    bool is_debug_only; // `binary` is the debug file, so there are names and no code
    struct kp_build_time built;
    bool tried_content, tried_symbols, tried_source, tried_types, tried_debug_frame;
    bool has_symbols; // they were read, and the file was checked afterwards

    // What has been found, and is yet to be read or checked.
    struct {
        struct kp_binary *loaded, *debug;
        struct kp_source_index *source;
    } unread;

    struct kp_binary *binary;
    KP_VEC(GElf_Phdr) segments;
    struct kp_map pages;
    struct kp_image debug_frame;
    struct kp_symtab symtab;
    struct kp_golang *golang;
    struct kp_source_index *source;
    // Lines do without the sections on variables. This is `source` if types were asked for first.
    struct kp_source_index *typed_source;
    struct kp_types *types;
    struct kp_module_slot accesses;
};

static struct kp_search search_for(const struct object *object, bool may_download)
{
    return (struct kp_search){object->module.path, object->build_id, object->directory,
                              object->module.root, may_download,     false};
}

static bool is_intact(const struct object *object)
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
static void restore_offsets(struct object *object)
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

static void note_build_time(struct object *object, const struct kp_binary *binary)
{
    struct stat status;
    if (fstat(binary->fd, &status) != 0)
        return;
    // Stripping or installing a file makes it newer than its build.
    struct kp_build_time time = kp_build_time_of(&status);
    if (!object->built.modified_ns || time.modified_ns < object->built.modified_ns)
        object->built = time;
}

static bool load_content(struct object *object)
{
    if (object->tried_content)
        return object->binary;
    object->tried_content = true;
    struct kp_search search = search_for(object, true);
    if (object->is_own_vdso)
        object->binary = open_own_vdso();
    else if (object->file && is_intact(object))
        object->binary = kp_binary_open(object->file->fd, false);
    else if (!object->file && object->may_search)
        object->binary = kp_search_loaded(&search);
    if (!object->binary && !object->file && object->may_search && object->build_id[0]) {
        object->binary = kp_search_debug(&search, NULL, ".symtab");
        object->is_debug_only = true;
    }
    if (!object->binary)
        return false;
    note_build_time(object, object->binary);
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

// A second view of the file, which takes what libelf caches for it along when it is closed.
static struct kp_binary *view_content(struct object *object)
{
    return load_content(object) && is_intact(object) ? kp_binary_open(object->binary->fd, false)
                                                     : NULL;
}

static struct kp_golang *load_golang(struct object *object, const struct kp_binary *loaded)
{
    if (!object->golang)
        object->golang = kp_golang_new(loaded);
    return object->golang;
}

// Finding files may warn, so it is for the loop thread. Reading them is not.
static void find_symbols(struct object *object)
{
    if (object->tried_symbols)
        return;
    object->tried_symbols = true;
    struct kp_binary *loaded = object->unread.loaded = view_content(object);
    struct kp_search search = search_for(object, true);
    if (loaded && !kp_symtab_has_table(loaded, ".symtab"))
        object->unread.debug = kp_search_debug(&search, loaded, ".symtab");
}

static void add_stripped_symbols(struct object *object, const struct kp_binary *loaded,
                                 const struct kp_binary *debug)
{
    if (load_golang(object, loaded))
        kp_golang_add_symbols(object->golang, &object->symtab);
    if (debug && kp_symtab_add_table(&object->symtab, debug, ".symtab"))
        return;
    KP_AUTO_BINARY struct kp_binary *embedded = kp_search_embedded(loaded);
    if (embedded)
        kp_symtab_add_table(&object->symtab, embedded, ".symtab");
}

static void read_symbols(struct object *object)
{
    KP_AUTO_BINARY struct kp_binary *loaded = object->unread.loaded;
    KP_AUTO_BINARY struct kp_binary *debug = object->unread.debug;
    object->unread.loaded = object->unread.debug = NULL;
    if (!loaded)
        return;
    if (!kp_symtab_add_table(&object->symtab, loaded, ".symtab"))
        add_stripped_symbols(object, loaded, debug);
    if (!kp_symtab_add_table(&object->symtab, loaded, ".dynsym"))
        kp_symtab_add_dynamic(&object->symtab, loaded);
    kp_symtab_add_plt(&object->symtab, loaded);
    if (object->is_own_vdso)
        kp_symtab_add_jump_targets(&object->symtab, loaded);
    kp_symtab_seal(&object->symtab, loaded);
}

static struct kp_symtab *load_symbols(struct object *object)
{
    if (object->has_symbols)
        return &object->symtab;
    object->has_symbols = true;
    find_symbols(object);
    read_symbols(object);
    if (!is_intact(object))
        kp_symtab_free(&object->symtab);
    return &object->symtab;
}

// NULL if there is none. Go's own table then stands in for it.
static struct kp_source_index *find_dwarf(struct object *object, bool with_variables)
{
    KP_AUTO_BINARY struct kp_binary *loaded = view_content(object);
    if (!loaded)
        return NULL;
    struct kp_search search = search_for(object, true);
    struct kp_extent extent;
    struct kp_debug_files files = {0};
    if (kp_binary_locate(loaded, ".debug_info", &extent))
        files.debug = view_content(object);
    else if (!(files.debug = kp_search_debug(&search, loaded, ".debug_info")))
        load_golang(object, loaded);
    if (!files.debug)
        return NULL;
    files.shared = kp_search_shared(&search, files.debug);
    files.package = kp_search_package(&search, files.debug);
    note_build_time(object, files.debug);
    return kp_source_index_new(files, search.path, search.root, with_variables);
}

// Takes over what find_dwarf gave. NULL if it is of no use.
static struct kp_source_index *read_dwarf(struct object *object, struct kp_source_index *index)
{
    if (!index)
        return NULL;
    bool is_readable = kp_source_index_load(index);
    if (is_intact(object)) {
        if (is_readable)
            return index;
        kp_warn("%s has no lines: its DWARF is damaged or of another byte order",
                object->module.path);
    }
    kp_source_index_free(index);
    return NULL;
}

static void find_source(struct object *object)
{
    if (!object->tried_source)
        object->unread.source = find_dwarf(object, false);
    object->tried_source = true;
}

static struct kp_source_index *load_source(struct object *object)
{
    find_source(object);
    if (object->unread.source)
        object->source = read_dwarf(object, object->unread.source);
    object->unread.source = NULL;
    return object->source;
}

static bool object_vaddr(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    struct object *object = (struct object *)module;
    load_content(object);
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

static bool vaddr_of(struct kp_module *module, uint64_t offset, uint64_t *vaddr)
{
    if (offset / IS_VADDR != 1)
        return object_vaddr(module, offset, vaddr);
    *vaddr = offset - IS_VADDR;
    return true;
}

static bool object_offset(struct kp_module *module, uint64_t vaddr, uint64_t *offset)
{
    struct object *object = (struct object *)module;
    load_content(object);
    KP_VEC_EACH (segment, &object->segments) {
        if (vaddr - segment->p_vaddr >= segment->p_memsz)
            continue;
        uint64_t back = 0;
        *offset = segment->p_offset + (vaddr - segment->p_vaddr);
        if (!object_vaddr(module, *offset, &back) || back != vaddr)
            *offset = IS_VADDR + vaddr;
        return true;
    }
    return false;
}

static const struct kp_symbol *symbol_at(struct kp_module *module, uint64_t offset, bool is_data,
                                         uint64_t *vaddr)
{
    if (!vaddr_of(module, offset, vaddr))
        return NULL;
    return kp_symtab_at(load_symbols((struct object *)module), *vaddr, is_data);
}

static const char *object_function(struct kp_module *module, uint64_t offset)
{
    uint64_t vaddr;
    const struct kp_symbol *symbol = symbol_at(module, offset, false, &vaddr);
    return symbol ? symbol->demangled : NULL;
}

static const char *object_data_symbol(struct kp_module *module, uint64_t offset, uint64_t *within)
{
    uint64_t vaddr;
    const struct kp_symbol *symbol = symbol_at(module, offset, true, &vaddr);
    if (!symbol)
        return NULL;
    *within = vaddr - symbol->start;
    return symbol->demangled;
}

static size_t object_frames(struct kp_module *module, uint64_t offset,
                            struct kp_source_frame *frames)
{
    struct object *object = (struct object *)module;
    frames[0] = (struct kp_source_frame){0};
    uint64_t vaddr;
    if (!vaddr_of(module, offset, &vaddr))
        return 1;
    const struct kp_symbol *symbol = kp_symtab_at(load_symbols(object), vaddr, false);
    size_t count = 1;
    if (load_source(object))
        count = kp_source_index_frames(object->source, vaddr, !symbol, frames);
    else if (object->golang)
        count = kp_golang_frames(object->golang, vaddr, frames);
    frames[0].built = &object->built;
    if (symbol) {
        frames[count - 1].func = symbol->demangled;
        frames[count - 1].symbol = symbol->name;
    }
    return count;
}

static void object_find_files(struct kp_module *module, bool with_frames)
{
    find_symbols((struct object *)module);
    if (with_frames)
        find_source((struct object *)module);
}

struct preparation {
    struct object *object;
    const uint64_t *vaddrs;
    size_t count;
};

static void prepare_index(void *context, size_t is_source, size_t slot)
{
    (void)slot;
    const struct preparation *preparation = context;
    struct object *object = preparation->object;
    if (!is_source) {
        read_symbols(object);
        kp_symtab_prepare(&object->symtab, preparation->vaddrs, preparation->count);
        return;
    }
    struct kp_source_index *source = object->source ? object->source : object->unread.source;
    if (source && kp_source_index_load(source))
        kp_source_index_prepare(source, preparation->vaddrs, preparation->count);
}

static void object_prepare(struct kp_module *module, uint64_t *offsets, size_t count,
                           bool with_frames)
{
    struct preparation preparation = {(struct object *)module, offsets, 0};
    for (size_t i = 0; i < count; i++)
        preparation.count += vaddr_of(module, offsets[i], &offsets[preparation.count]);
    kp_parallel(with_frames ? 2 : 1, prepare_index, &preparation);
}

static bool object_find(struct kp_module *module, const char *name, uint64_t *offset)
{
    const struct kp_symbol *symbol = kp_symtab_find(load_symbols((struct object *)module), name);
    return symbol && object_offset(module, symbol->start, offset);
}

static const char *object_build_id(struct kp_module *module)
{
    struct object *object = (struct object *)module;
    if (!object->build_id[0])
        load_content(object);
    return object->build_id[0] ? object->build_id : NULL;
}

static void object_clear(struct kp_module *module)
{
    struct object *object = (struct object *)module;
    if (object->accesses.object)
        object->accesses.release(object->accesses.object);
    kp_dwarf_types_free(object->types);
    if (object->typed_source != object->source)
        kp_source_index_free(object->typed_source);
    kp_source_index_free(object->source);
    kp_source_index_free(object->unread.source);
    kp_golang_free(object->golang);
    kp_symtab_free(&object->symtab);
    kp_image_free(&object->debug_frame);
    for (struct kp_map_entry *page = NULL; (page = kp_map_next(&object->pages, page));)
        free(page->pointer);
    kp_map_free(&object->pages);
    KP_VEC_FREE(&object->segments);
    kp_binary_close(&object->binary);
    kp_file_release(object->file);
    free(object->directory);
}

static const struct kp_module_kind object_kind = {
    .vaddr = vaddr_of,
    .function = object_function,
    .data_symbol = object_data_symbol,
    .frames = object_frames,
    .find = object_find,
    .offset = object_offset,
    .build_id = object_build_id,
    .find_files = object_find_files,
    .prepare = object_prepare,
    .clear = object_clear,
};

struct kp_module *kp_object_new(const struct kp_object_origin *origin)
{
    struct object *object = kp_module_new(sizeof *object, &object_kind, origin->path);
    object->file = kp_file_retain(origin->file);
    object->module.holds_file = origin->file;
    if (origin->file && origin->file->root)
        object->module.root = origin->file->root->fd;
    object->directory = origin->directory ? kp_strdup(origin->directory) : NULL;
    object->is_own_vdso = origin->is_own_vdso;
    object->may_search = origin->may_search;
    memcpy(object->build_id, origin->build_id, strlen(origin->build_id) + 1);
    return &object->module;
}

// NULL unless `module` is an ELF file whose content is at hand.
static struct object *with_content(struct kp_module *module)
{
    struct object *object = module->kind == &object_kind ? (struct object *)module : NULL;
    return object && load_content(object) && !object->is_debug_only ? object : NULL;
}

struct kp_symtab *kp_module_symtab(struct kp_module *module)
{
    struct object *object = with_content(module);
    return object ? load_symbols(object) : NULL;
}

struct kp_types *kp_module_types(struct kp_module *module)
{
    struct object *object = module->kind == &object_kind ? (struct object *)module : NULL;
    if (!object || object->tried_types)
        return object ? object->types : NULL;
    object->tried_types = true;
    if (!object->tried_source || load_source(object))
        object->typed_source = read_dwarf(object, find_dwarf(object, true));
    if (!object->tried_source)
        object->source = object->typed_source;
    object->tried_source = true;
    if (object->typed_source)
        object->types = kp_dwarf_types_new(object->typed_source);
    return object->types;
}

struct kp_module_slot *kp_module_accesses(struct kp_module *module)
{
    return &((struct object *)module)->accesses;
}

const struct kp_golang *kp_module_golang(struct kp_module *module)
{
    struct object *object = with_content(module);
    return object && is_intact(object) ? load_golang(object, object->binary) : NULL;
}

struct Elf *kp_module_elf(struct kp_module *module)
{
    const struct object *object = with_content(module);
    return object && is_intact(object) ? object->binary->elf : NULL;
}

bool kp_module_stat(struct kp_module *module, struct stat *status)
{
    const struct object *object = with_content(module);
    return object && object->file && fstat(object->file->fd, status) == 0 && is_intact(object);
}

bool kp_module_segment(struct kp_module *module, uint64_t vaddr, uint64_t *start, uint64_t *end)
{
    const struct object *object = with_content(module);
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
    const struct object *object = with_content(module);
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
    struct object *object = with_content(module);
    if (!object)
        return NULL;
    if (!object->tried_debug_frame && is_intact(object) &&
        !kp_image_build(&object->debug_frame, object->binary, sections)) {
        struct kp_search search = search_for(object, false);
        KP_AUTO_BINARY struct kp_binary *debug =
            kp_search_debug(&search, object->binary, sections[0]);
        if (debug)
            kp_image_build(&object->debug_frame, debug, sections);
    }
    object->tried_debug_frame = true;
    return object->debug_frame.elf;
}

static const char *load_page(struct object *object, uint64_t start)
{
    const struct kp_map_entry *known = kp_map_find(&object->pages, start);
    if (known)
        return known->pointer;
    char *page = kp_alloc(PAGE_BYTES, 1);
    size_t size = KP_MIN(PAGE_BYTES, object->binary->size - start);
    if (!kp_binary_read(object->binary, start, page, size) || !is_intact(object)) {
        free(page);
        page = NULL;
    }
    return kp_map_put(&object->pages, start)->pointer = page;
}

bool kp_module_read(struct kp_module *module, uint64_t offset, void *bytes, size_t size)
{
    struct object *object = with_content(module);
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
