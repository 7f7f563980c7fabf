// The module of an ELF file: its symbols and DWARF, each read when first needed.
#include "symbol/object/object.h"

#include "base/console.h"
#include "base/workers.h"
#include "symbol/dwarf/source.h"
#include "symbol/dwarf/types.h"
#include "symbol/elf/golang.h"
#include "symbol/object/state.h"
#include "symbol/paths.h"

static struct kp_golang *load_golang(struct kp_object *object, const struct kp_binary *loaded)
{
    if (!object->golang)
        object->golang = kp_golang_new(loaded);
    return object->golang;
}

// Finding files may warn, so it is for the loop thread. Reading them is not.
static void find_symbols(struct kp_object *object)
{
    if (object->tried_symbols)
        return;
    object->tried_symbols = true;
    struct kp_binary *loaded = object->unread.loaded = kp_object_view_content(object);
    struct kp_search search = kp_object_search(object, true);
    if (loaded && !kp_symtab_has_table(loaded, ".symtab"))
        object->unread.debug = kp_search_debug(&search, loaded, ".symtab");
}

static void add_stripped_symbols(struct kp_object *object, const struct kp_binary *loaded,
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

static void read_symbols(struct kp_object *object)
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

static struct kp_symtab *load_symbols(struct kp_object *object)
{
    if (object->has_symbols)
        return &object->symtab;
    object->has_symbols = true;
    find_symbols(object);
    read_symbols(object);
    if (!kp_object_is_intact(object))
        kp_symtab_free(&object->symtab);
    return &object->symtab;
}

// NULL if there is none. Go's own table then stands in for it.
static struct kp_source_index *find_dwarf(struct kp_object *object, bool with_variables)
{
    KP_AUTO_BINARY struct kp_binary *loaded = kp_object_view_content(object);
    if (!loaded)
        return NULL;
    struct kp_search search = kp_object_search(object, true);
    struct kp_extent extent;
    struct kp_debug_files files = {0};
    if (kp_binary_locate(loaded, ".debug_info", &extent))
        files.debug = kp_object_view_content(object);
    else if (!(files.debug = kp_search_debug(&search, loaded, ".debug_info")))
        load_golang(object, loaded);
    if (!files.debug)
        return NULL;
    files.shared = kp_search_shared(&search, files.debug);
    files.package = kp_search_package(&search, files.debug);
    kp_object_note_build_time(object, files.debug);
    return kp_source_index_new(files, search.path, search.root, with_variables);
}

// Takes over what find_dwarf gave. NULL if it is of no use.
static struct kp_source_index *read_dwarf(struct kp_object *object, struct kp_source_index *index)
{
    if (!index)
        return NULL;
    bool is_readable = kp_source_index_load(index);
    if (kp_object_is_intact(object)) {
        if (is_readable)
            return index;
        kp_warn("%s has no lines: its DWARF is damaged or of another byte order",
                object->module.path);
    }
    kp_source_index_free(index);
    return NULL;
}

static void find_source(struct kp_object *object)
{
    if (!object->tried_source)
        object->unread.source = find_dwarf(object, false);
    object->tried_source = true;
}

static struct kp_source_index *load_source(struct kp_object *object)
{
    find_source(object);
    if (object->unread.source)
        object->source = read_dwarf(object, object->unread.source);
    object->unread.source = NULL;
    return object->source;
}

static const struct kp_symbol *symbol_at(struct kp_module *module, uint64_t offset, bool is_data,
                                         uint64_t *vaddr)
{
    if (!kp_object_vaddr(module, offset, vaddr))
        return NULL;
    return kp_symtab_at(load_symbols((struct kp_object *)module), *vaddr, is_data);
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
    struct kp_object *object = (struct kp_object *)module;
    frames[0] = (struct kp_source_frame){0};
    uint64_t vaddr;
    if (!kp_object_vaddr(module, offset, &vaddr))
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
    find_symbols((struct kp_object *)module);
    if (with_frames)
        find_source((struct kp_object *)module);
}

struct preparation {
    struct kp_object *object;
    const uint64_t *vaddrs;
    size_t count;
};

static void prepare_index(void *context, size_t is_source, size_t slot)
{
    (void)slot;
    const struct preparation *preparation = context;
    struct kp_object *object = preparation->object;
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
    struct preparation preparation = {(struct kp_object *)module, offsets, 0};
    for (size_t i = 0; i < count; i++)
        preparation.count += kp_object_vaddr(module, offsets[i], &offsets[preparation.count]);
    kp_parallel(with_frames ? 2 : 1, prepare_index, &preparation);
}

static bool object_find(struct kp_module *module, const char *name, uint64_t *offset)
{
    const struct kp_symbol *symbol = kp_symtab_find(load_symbols((struct kp_object *)module), name);
    return symbol && kp_object_offset(module, symbol->start, offset);
}

static const char *object_build_id(struct kp_module *module)
{
    struct kp_object *object = (struct kp_object *)module;
    if (!object->build_id[0])
        kp_object_load_content(object);
    return object->build_id[0] ? object->build_id : NULL;
}

static void object_clear(struct kp_module *module)
{
    struct kp_object *object = (struct kp_object *)module;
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
    KP_VEC_EACH (slab, &object->slabs)
        free(*slab);
    KP_VEC_FREE(&object->slabs);
    kp_map_free(&object->pages);
    KP_VEC_FREE(&object->segments);
    kp_binary_close(&object->binary);
    kp_file_release(object->file);
    free(object->directory);
}

const struct kp_module_kind kp_object_kind = {
    .vaddr = kp_object_vaddr,
    .function = object_function,
    .data_symbol = object_data_symbol,
    .frames = object_frames,
    .find = object_find,
    .offset = kp_object_offset,
    .build_id = object_build_id,
    .find_files = object_find_files,
    .prepare = object_prepare,
    .clear = object_clear,
};

struct kp_module *kp_object_new(const struct kp_object_origin *origin)
{
    struct kp_object *object = kp_module_new(sizeof *object, &kp_object_kind, origin->path);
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

struct kp_symtab *kp_module_symtab(struct kp_module *module)
{
    struct kp_object *object = kp_object_with_content(module);
    return object ? load_symbols(object) : NULL;
}

struct kp_types *kp_module_types(struct kp_module *module)
{
    struct kp_object *object = module->kind == &kp_object_kind ? (struct kp_object *)module : NULL;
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
    return &((struct kp_object *)module)->accesses;
}

const struct kp_golang *kp_module_golang(struct kp_module *module)
{
    struct kp_object *object = kp_object_with_content(module);
    return object && kp_object_is_intact(object) ? load_golang(object, object->binary) : NULL;
}
