#include "symbol/dwarf/source.h"

#include "base/console.h"
#include "symbol/dwarf/index.h"
#include "symbol/dwarf/package.h"
#include "symbol/dwarf/saved.h"
#include "symbol/dwarf/split.h"
#include "symbol/dwarf/unit_reader.h"
#include "symbol/dwarf/units.h"

#include <dwarf.h>

// DW_AT_GNU_discriminator, which libdw 0.188 lacks.
#define CALL_DISCRIMINATOR 0x2136

// Linkers leave the debug data of code that they dropped, and move it to address 0 or 1.
static uint64_t find_code_start(const struct kp_binary *binary)
{
    uint64_t start = UINT64_MAX;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            start = KP_MIN(start, header.sh_addr);
    }
    return start;
}

struct kp_source_index *kp_source_index_new(struct kp_debug_files files, const char *label,
                                            int root, bool with_variables)
{
    struct kp_source_index *index = KP_NEW(struct kp_source_index);
    index->files = files;
    index->label = label;
    index->root = root;
    index->with_variables = with_variables;
    index->code_start = find_code_start(files.debug);
    index->identity = kp_debug_files_identity(&files);
    index->key = with_variables ? NULL : kp_saved_index_key(&files);
    return index;
}

static void free_units(struct kp_source_index *index)
{
    KP_VEC_EACH (unit, &index->units) {
        kp_unit_index_free(&unit->index);
        if (unit->discriminators)
            kp_lines_free(unit->discriminators);
        free(unit->discriminators);
    }
    KP_VEC_FREE(&index->units);
    kp_spans_free(&index->unit_spans);
    kp_name_table_free(&index->names);
    kp_cache_entry_free(&index->saved);
}

void kp_source_index_free(struct kp_source_index *index)
{
    if (!index)
        return;
    if (index->key && index->has_unsaved_units)
        kp_saved_index_write(index);
    kp_saved_index_wait(index);
    free_units(index);
    for (size_t slot = 0; slot < KP_MAX_THREADS; slot++) {
        kp_dwarf_view_close(&index->views[slot]);
        kp_string_pool_free(&index->paths[slot]);
    }
    kp_debug_files_close(&index->files);
    kp_image_free(&index->package);
    kp_image_free(&index->image);
    kp_image_free(&index->shared_image);
    free(index->key);
    free(index);
}

static bool copy_sections(struct kp_image *image, const struct kp_binary *binary,
                          bool with_variables)
{
    // Without .gnu_debugaltlink, libdw does not go looking for dwz's file by itself.
    enum {
        VARIABLE_SECTIONS = 3
    };
    static const char *const all[] = {".debug_loc",
                                      ".debug_loclists",
                                      ".debug_types",
                                      ".debug_info",
                                      ".debug_abbrev",
                                      ".debug_str",
                                      ".debug_line",
                                      ".debug_line_str",
                                      ".debug_addr",
                                      ".debug_str_offsets",
                                      ".debug_ranges",
                                      ".debug_rnglists",
                                      NULL};
    const char *const *sections = with_variables ? all : all + VARIABLE_SECTIONS;
    return binary && kp_image_build(image, binary, sections);
}

static void copy_file(void *context, size_t file, size_t slot)
{
    (void)slot;
    struct kp_source_index *index = context;
    if (file == 0)
        copy_sections(&index->image, index->files.debug, index->with_variables);
    else if (file == 1)
        copy_sections(&index->shared_image, index->files.shared, index->with_variables);
    else if (index->files.package)
        kp_package_read(&index->package, index->files.package);
}

// Adds the units that have code, or if the cache has listed them, tells where they are.
static void find_units(struct kp_source_index *index)
{
    // .debug_aranges is no help: clang writes none.
    struct kp_spans spans = {0};
    Dwarf_CU *at = NULL;
    Dwarf_Die top;
    uint8_t type;
    for (uint32_t number = 0;
         dwarf_get_units(index->views[0].main, at, &at, NULL, &type, &top, NULL) == 0;) {
        if ((type != DW_UT_compile && type != DW_UT_skeleton) ||
            !kp_spans_add_entry(&spans, &top, index->code_start, kp_unit_rank(number)))
            continue;
        if (number == index->units.count)
            KP_VEC_PUSH(&index->units, (struct kp_unit){0});
        index->units.items[number++].root = top;
    }
    kp_spans_seal(&spans);
    kp_spans_free(&index->unit_spans);
    index->unit_spans = spans;
}

// Reads the files, unless that was done. False if their DWARF is unreadable.
static bool open_dwarf(struct kp_source_index *index)
{
    if (!index->files.debug)
        return index->views[0].main;
    kp_parallel(index->files.shared || index->files.package ? 3 : 1, copy_file, index);
    // With an index from the cache, this may be long after they were opened.
    if (kp_debug_files_identity(&index->files) == index->identity &&
        kp_dwarf_view_open(&index->views[0], &index->image, &index->shared_image))
        find_units(index);
    kp_debug_files_close(&index->files);
    return index->views[0].main;
}

bool kp_source_index_load(struct kp_source_index *index)
{
    if (index->saved.bytes)
        return true;
    if (index->key && index->files.debug) {
        if (kp_saved_index_read(index))
            return true;
        free_units(index);
    }
    return open_dwarf(index);
}

static struct kp_unit_reader reader_for(struct kp_source_index *index, size_t slot)
{
    return (struct kp_unit_reader){&index->views[slot], &index->image, index->code_start,
                                   &index->paths[slot]};
}

static void adopt_names(struct kp_source_index *index, struct kp_unit *unit, kp_found_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        unit->index.names[i] = kp_name_table_add(&index->names, names->items[i]);
    KP_VEC_FREE(names);
    index->has_unsaved_units |= !unit->is_split;
}

static bool is_split(Dwarf_Die *root)
{
    return dwarf_hasattr(root, DW_AT_dwo_name) || dwarf_hasattr(root, DW_AT_GNU_dwo_name);
}

static void read_unit(struct kp_source_index *index, struct kp_unit *unit)
{
    unit->entries_root = unit->root;
    unit->is_split = is_split(&unit->root);
    if (!kp_split_follow(&unit->entries_root, &index->package, kp_unit_directory(&unit->root),
                         index->root))
        kp_warn("inlined functions of %s are left out: its .dwo files are missing or stale\n"
                "  keep them where the compiler wrote them, or their .dwp package beside it",
                index->label);
    struct kp_unit_reader reader = reader_for(index, 0);
    kp_found_names names = {0};
    kp_unit_read(&unit->index, &names, &reader, unit->root, unit->entries_root);
    adopt_names(index, unit, &names);
}

// NULL if no unit has code at `vaddr`.
static struct kp_unit *unit_at(const struct kp_source_index *index, uint64_t vaddr)
{
    uint32_t rank = kp_spans_find(&index->unit_spans, vaddr);
    return kp_unit_rank(rank) < index->units.count ? &index->units.items[kp_unit_rank(rank)] : NULL;
}

// The same with its index, or NULL if that cannot be had.
static struct kp_unit *indexed_unit_at(struct kp_source_index *index, uint64_t vaddr)
{
    struct kp_unit *unit = unit_at(index, vaddr);
    if (!unit || unit->index.bytes.data)
        return unit;
    if (!open_dwarf(index)) {
        kp_warn("some of %s has no lines: its debug file has changed since it was opened",
                index->label);
        return NULL;
    }
    unit = unit_at(index, vaddr);
    if (unit && !unit->index.bytes.data)
        read_unit(index, unit);
    return unit;
}

struct unit_job {
    uint64_t offset; // of its root
    struct kp_unit *unit;
    kp_found_names names;
};

struct unit_jobs {
    struct kp_source_index *index;
    KP_VEC(struct unit_job) all;
};

static void run_unit_job(void *context, size_t number, size_t slot)
{
    struct unit_jobs *jobs = context;
    struct kp_source_index *index = jobs->index;
    struct unit_job *job = &jobs->all.items[number];
    struct kp_dwarf_view *view = &index->views[slot];
    struct kp_unit_reader reader = reader_for(index, slot);
    Dwarf_Die root;
    if ((view->main || kp_dwarf_view_open(view, &index->image, &index->shared_image)) &&
        dwarf_offdie(view->main, job->offset, &root))
        kp_unit_read(&job->unit->index, &job->names, &reader, root, root);
}

// Split units are left to read_unit, since following one writes to the image that all views share.
static void read_units(struct kp_source_index *index, const uint64_t *vaddrs, size_t count)
{
    bool lacks_some = false;
    for (size_t i = 0; i < count && !lacks_some; i++) {
        const struct kp_unit *unit = unit_at(index, vaddrs[i]);
        lacks_some = unit && !unit->index.bytes.data;
    }
    if (!lacks_some || !open_dwarf(index))
        return;
    struct unit_jobs jobs = {.index = index};
    for (size_t i = 0; i < count; i++) {
        struct kp_unit *unit = unit_at(index, vaddrs[i]);
        if (!unit || unit->index.bytes.data || unit->entries_root.addr)
            continue;
        unit->entries_root = unit->root;
        if (!is_split(&unit->root))
            KP_VEC_PUSH(&jobs.all, (struct unit_job){dwarf_dieoffset(&unit->root), unit, {0}});
    }
    KP_VEC_SORT_BY_START(&jobs.all);
    kp_parallel(jobs.all.count, run_unit_job, &jobs);
    KP_VEC_EACH (job, &jobs.all)
        adopt_names(index, job->unit, &job->names);
    KP_VEC_FREE(&jobs.all);
}

// An index that has most of its units will seldom grow, so its saving need not wait for the end.
static void save_if_nearly_whole(struct kp_source_index *index)
{
    if (!index->key || !index->has_unsaved_units || index->saving)
        return;
    size_t indexed = 0;
    KP_VEC_EACH (unit, &index->units)
        indexed += unit->index.bytes.data != NULL;
    if (indexed >= index->units.count - index->units.count / 4)
        kp_saved_index_write(index);
}

void kp_source_index_prepare(struct kp_source_index *index, const uint64_t *vaddrs, size_t count)
{
    read_units(index, vaddrs, count);
    const struct kp_unit_scope *previous = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct kp_unit *unit = unit_at(index, vaddrs[i]);
        const struct kp_unit_scope *innermost =
            unit ? kp_unit_scope_at(&unit->index, vaddrs[i]) : NULL;
        // The outermost function mostly takes its name from a symbol.
        for (const struct kp_unit_scope *scope = innermost;
             scope && scope != previous && scope->caller != KP_NO_SPAN;
             scope = kp_unit_caller(&unit->index, scope))
            kp_name_table_want(&index->names, kp_unit_name(&unit->index, scope->function));
        previous = innermost;
    }
    kp_name_table_demangle_wanted(&index->names);
    save_if_nearly_whole(index);
}

static const char *text_of(const struct kp_source_index *index, const struct kp_unit *unit,
                           uint32_t number)
{
    return kp_name_table_text(&index->names, kp_unit_name(&unit->index, number));
}

static struct kp_source_frame frame_at_line(const struct kp_source_index *index,
                                            const struct kp_unit *unit, uint32_t number,
                                            uint32_t line)
{
    const struct kp_unit_file *file = kp_unit_file(&unit->index, number);
    const char *path = file ? text_of(index, unit, file->name) : NULL;
    return (struct kp_source_frame){
        .file = path, .line = line, .md5 = path && file->has_md5 ? file->md5 : NULL};
}

size_t kp_source_index_frames(struct kp_source_index *index, uint64_t vaddr, bool names_outermost,
                              struct kp_source_frame frames[KP_MAX_INLINE_FRAMES])
{
    frames[0] = (struct kp_source_frame){0};
    const struct kp_unit *unit = indexed_unit_at(index, vaddr);
    if (!unit)
        return 1;
    const struct kp_line_row *row = kp_unit_row_at(&unit->index, vaddr);
    if (row)
        frames[0] = frame_at_line(index, unit, row->file, row->line);

    size_t count = 1;
    for (const struct kp_unit_scope *scope = kp_unit_scope_at(&unit->index, vaddr); scope;) {
        const struct kp_unit_scope *caller = kp_unit_caller(&unit->index, scope);
        struct kp_source_frame *frame = &frames[count - 1];
        if (caller || names_outermost) {
            frame->symbol = text_of(index, unit, scope->function);
            frame->func =
                kp_name_table_demangled(&index->names, kp_unit_name(&unit->index, scope->function));
        }
        if (!caller)
            break;
        frame->inlined = true;
        // With no room left, the last frame is written over until it is the outermost.
        count += count < KP_MAX_INLINE_FRAMES;
        frames[count - 1] = frame_at_line(index, unit, scope->call_file, scope->call_line);
        frames[count - 1].md5 = NULL;
        scope = caller;
    }
    return count;
}

// What follows needs `with_variables`, and so has no units from the cache.

static Dwarf_Die entry_of(const struct kp_unit *unit, const struct kp_unit_scope *scope)
{
    return (Dwarf_Die){.addr = (char *)unit->entries_root.addr + scope->place,
                       .cu = unit->entries_root.cu};
}

bool kp_units_follow(const struct kp_source_index *index, Dwarf_Attribute *reference,
                     Dwarf_Die *entry)
{
    return kp_dwarf_view_follow(&index->views[0], reference, entry);
}

Dwarf_Attribute *kp_units_attribute(const struct kp_source_index *index, Dwarf_Die entry,
                                    unsigned name, Dwarf_Attribute *result)
{
    return kp_dwarf_view_attribute(&index->views[0], entry, name, result);
}

bool kp_units_function(struct kp_source_index *index, uint64_t vaddr, Dwarf_Die *function)
{
    const struct kp_unit *unit = indexed_unit_at(index, vaddr);
    const struct kp_unit_scope *scope = unit ? kp_unit_scope_at(&unit->index, vaddr) : NULL;
    if (!scope)
        return false;
    while (kp_unit_caller(&unit->index, scope))
        scope = kp_unit_caller(&unit->index, scope);
    *function = entry_of(unit, scope);
    return true;
}

uint64_t kp_units_next_line(struct kp_source_index *index, uint64_t vaddr)
{
    const struct kp_unit *unit = indexed_unit_at(index, vaddr);
    const struct kp_line_row *row = unit ? kp_unit_row_at(&unit->index, vaddr) : NULL;
    return row && row + 1 < unit->index.rows + unit->index.counts.rows ? row[1].start : 0;
}

void kp_units_each(struct kp_source_index *index, void (*visit)(Dwarf_Die *root, void *context),
                   void *context)
{
    Dwarf *files[] = {index->views[0].main, index->views[0].shared};
    for (size_t i = 0; i < KP_COUNT(files); i++) {
        Dwarf_Die root;
        for (Dwarf_CU *at = NULL;
             dwarf_get_units(files[i], at, &at, NULL, NULL, &root, NULL) == 0;) {
            if (root.addr &&
                kp_split_follow(&root, &index->package, kp_unit_directory(&root), index->root))
                visit(&root, context);
        }
    }
}

static const struct kp_lines *discriminators_of(struct kp_source_index *index, struct kp_unit *unit)
{
    if (!unit->discriminators) {
        unit->discriminators = KP_NEW(struct kp_lines);
        unit->discriminators->keeps_discriminators = true;
        kp_unit_read_lines(unit->discriminators, &index->image, &unit->root, index->code_start);
    }
    return unit->discriminators;
}

size_t kp_source_index_sites(struct kp_source_index *index, uint64_t vaddr,
                             struct kp_source_site sites[KP_MAX_INLINE_FRAMES])
{
    struct kp_unit *unit = indexed_unit_at(index, vaddr);
    const struct kp_line_row *row =
        unit ? kp_lines_at(discriminators_of(index, unit), vaddr) : NULL;
    if (!row)
        return 0;
    struct kp_source_site site = {.line = row->line, .discriminator = row->discriminator};
    size_t count = 0;
    for (const struct kp_unit_scope *scope = kp_unit_scope_at(&unit->index, vaddr); scope;
         scope = kp_unit_caller(&unit->index, scope)) {
        Dwarf_Die entry = entry_of(unit, scope);
        int declared = 0;
        dwarf_decl_line(&entry, &declared);
        site.symbol = text_of(index, unit, scope->function);
        site.function_line = (uint32_t)declared;
        if (!site.symbol || count == KP_MAX_INLINE_FRAMES)
            return 0;
        sites[count++] = site;
        Dwarf_Attribute attribute;
        site.line = scope->call_line;
        site.discriminator = kp_dwarf_number(dwarf_attr(&entry, CALL_DISCRIMINATOR, &attribute));
    }
    return count;
}

size_t kp_source_index_parts(struct kp_source_index *index, uint64_t vaddr,
                             struct kp_code_range *parts, size_t capacity)
{
    Dwarf_Die function;
    if (!kp_units_function(index, vaddr, &function))
        return 0;
    size_t count = 0;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0;
         count < capacity && (at = dwarf_ranges(&function, at, &base, &start, &end)) > 0;) {
        if (start >= index->code_start && start < end)
            parts[count++] = (struct kp_code_range){start, end};
    }
    return count;
}
