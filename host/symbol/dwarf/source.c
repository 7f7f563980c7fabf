#include "symbol/dwarf/source.h"

#include "base/console.h"
#include "symbol/dwarf/entries.h"
#include "symbol/dwarf/lines.h"
#include "symbol/dwarf/package.h"
#include "symbol/dwarf/split.h"
#include "symbol/dwarf/units.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define MAX_DEPTH 512
#define MAX_ORIGINS 16
// DW_AT_GNU_discriminator, which libdw 0.188 lacks.
#define CALL_DISCRIMINATOR 0x2136

// A function, or one place where a function was inlined.
struct scope {
    void *entry;     // its bytes
    uint32_t caller; // KP_NO_SPAN unless inlined
    uint32_t callee; // index into `functions` plus 1, once known
    uint32_t call_file;
    uint32_t call_line;
};

struct function {
    const char *symbol;
    const char *demangled;
};

struct unit {
    Dwarf_Die root;
    bool indexed;
    Dwarf_CU *entries; // that holds its scopes: another than its root's for split DWARF
    KP_VEC(struct scope) scopes;
    struct kp_spans scope_spans;
    const char *directory;
    struct kp_lines lines;
    struct kp_lines *discriminators; // NULL until asked for
};

struct kp_source_index {
    const char *label;
    int root;
    struct kp_image image, shared_image, package;
    Dwarf *dwarf, *shared;
    uint64_t code_start;
    KP_VEC(struct unit) units;
    struct kp_spans unit_spans;
    KP_VEC(struct function) functions;
    struct kp_map function_by_symbol; // by the address of the string
    struct kp_string_pool strings;
};

static Dwarf *open_dwarf(struct kp_image *image, const struct kp_binary *binary,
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
    if (!binary || !kp_image_build(image, binary, sections))
        return NULL;
    return dwarf_begin_elf(image->elf, DWARF_C_READ, NULL);
}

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

// Returns whether `entry` has any code.
static bool add_ranges(const struct kp_source_index *index, struct kp_spans *spans,
                       Dwarf_Die *entry, uint32_t value)
{
    size_t before = spans->all.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        if (start >= index->code_start)
            kp_spans_add(spans, start, end, value);
    }
    return spans->all.count > before;
}

struct kp_source_index *kp_source_index_new(const struct kp_binary *debug,
                                            const struct kp_binary *shared, const char *label,
                                            int root, bool with_variables)
{
    struct kp_source_index *index = KP_NEW(struct kp_source_index);
    index->label = label;
    index->root = root;
    index->dwarf = open_dwarf(&index->image, debug, with_variables);
    if (!index->dwarf) {
        kp_source_index_free(index);
        return NULL;
    }
    index->shared = open_dwarf(&index->shared_image, shared, with_variables);
    if (index->shared)
        dwarf_setalt(index->dwarf, index->shared);
    index->code_start = find_code_start(debug);

    // .debug_aranges is no help: clang writes none.
    Dwarf_CU *at = NULL;
    Dwarf_Die top;
    uint8_t type;
    while (dwarf_get_units(index->dwarf, at, &at, NULL, &type, &top, NULL) == 0) {
        // Of several units that define one inline function, the linker kept the first one's.
        uint32_t rank = KP_NO_SPAN - 1 - (uint32_t)index->units.count;
        if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
            add_ranges(index, &index->unit_spans, &top, rank))
            KP_VEC_PUSH(&index->units, (struct unit){.root = top});
    }
    kp_spans_seal(&index->unit_spans);
    return index;
}

void kp_source_index_add_package(struct kp_source_index *index, const struct kp_binary *file)
{
    kp_package_read(&index->package, file);
}

void kp_source_index_free(struct kp_source_index *index)
{
    if (!index)
        return;
    KP_VEC_EACH (unit, &index->units) {
        KP_VEC_FREE(&unit->scopes);
        kp_spans_free(&unit->scope_spans);
        kp_lines_free(&unit->lines);
        if (unit->discriminators)
            kp_lines_free(unit->discriminators);
        free(unit->discriminators);
    }
    KP_VEC_FREE(&index->units);
    KP_VEC_FREE(&index->functions);
    kp_spans_free(&index->unit_spans);
    kp_map_free(&index->function_by_symbol);
    kp_string_pool_free(&index->strings);
    dwarf_end(index->dwarf);
    dwarf_end(index->shared);
    kp_image_free(&index->package);
    kp_image_free(&index->image);
    kp_image_free(&index->shared_image);
    free(index);
}

static uint32_t number_of(Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &number) ? 0 : (uint32_t)number;
}

// libdw 0.188 looks a DW_FORM_ref_sup up in the file that holds it, and not in the supplement.
bool kp_units_follow(const struct kp_source_index *index, Dwarf_Attribute *reference,
                     Dwarf_Die *entry)
{
    if (!reference)
        return false;
    unsigned form = dwarf_whatform(reference);
    if (form != DW_FORM_ref_sup4 && form != DW_FORM_ref_sup8)
        return dwarf_formref_die(reference, entry);
    uint64_t offset = 0;
    memcpy(&offset, reference->valp, form == DW_FORM_ref_sup4 ? 4 : 8);
    return index->shared && dwarf_offdie(index->shared, offset, entry);
}

static bool follow_origin(const struct kp_source_index *index, Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    bool refers = dwarf_attr(entry, DW_AT_abstract_origin, &attribute) ||
                  dwarf_attr(entry, DW_AT_specification, &attribute);
    return refers && kp_units_follow(index, &attribute, entry);
}

Dwarf_Attribute *kp_units_attribute(const struct kp_source_index *index, Dwarf_Die entry,
                                    unsigned name, Dwarf_Attribute *result)
{
    for (int followed = 0; !dwarf_attr(&entry, name, result); followed++) {
        if (followed == MAX_ORIGINS || !follow_origin(index, &entry))
            return NULL;
    }
    return result;
}

// A function's linkage name, else its plain one, from `entry` or from those that it refers to.
static const char *symbol_of(const struct kp_source_index *index, Dwarf_Die entry)
{
    const char *plain = NULL;
    for (int followed = 0; followed < MAX_ORIGINS; followed++) {
        Dwarf_Attribute attribute;
        if (dwarf_attr(&entry, DW_AT_linkage_name, &attribute) ||
            dwarf_attr(&entry, DW_AT_MIPS_linkage_name, &attribute)) {
            const char *symbol = dwarf_formstring(&attribute);
            if (symbol)
                return symbol;
        }
        plain = plain ? plain : dwarf_formstring(dwarf_attr(&entry, DW_AT_name, &attribute));
        if (!follow_origin(index, &entry))
            break;
    }
    return plain;
}

struct walk {
    struct kp_source_index *index;
    struct unit *unit;
    struct kp_entries entries;
};

// Returns the scope that holds the children of `entry`: its own if it has code, else `caller`.
static uint32_t add_scope(struct walk *walk, const struct kp_entry *entry, uint32_t caller)
{
    struct unit *unit = walk->unit;
    uint32_t number = (uint32_t)unit->scopes.count;
    bool is_inlined = entry->tag == DW_TAG_inlined_subroutine;
    Dwarf_Die die = {.addr = entry->bytes, .cu = unit->entries};
    if ((is_inlined && caller == KP_NO_SPAN) ||
        !add_ranges(walk->index, &unit->scope_spans, &die, number))
        return caller;
    KP_VEC_PUSH(&unit->scopes,
                (struct scope){.entry = entry->bytes, .caller = is_inlined ? caller : KP_NO_SPAN});
    return number;
}

static bool may_hold_code(unsigned tag, bool types_hold_code)
{
    if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
        tag == DW_TAG_enumeration_type)
        return types_hold_code;
    return tag == DW_TAG_compile_unit || tag == DW_TAG_namespace || tag == DW_TAG_module ||
           tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

// Takes one list of siblings. `types_hold_code` is false where C and C++ compilers put only
// declarations in a type.
static void add_scopes(struct walk *walk, uint32_t caller, int depth, bool types_hold_code)
{
    for (struct kp_entry entry; kp_entries_next(&walk->entries, &entry);) {
        bool is_function = entry.tag == DW_TAG_subprogram || entry.tag == DW_TAG_inlined_subroutine;
        uint32_t scope =
            is_function && entry.has_addresses ? add_scope(walk, &entry, caller) : caller;
        if (!entry.has_children)
            continue;
        if (depth < MAX_DEPTH && (is_function || may_hold_code(entry.tag, types_hold_code)))
            add_scopes(walk, scope, depth + 1, types_hold_code || is_function);
        else
            kp_entries_skip_children(&walk->entries, &entry);
    }
}

static bool is_c_family(int language)
{
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11 || language == DW_LANG_C_plus_plus ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

static void read_lines(struct kp_source_index *index, struct unit *unit, struct kp_lines *lines)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (dwarf_formudata(dwarf_attr(&unit->root, DW_AT_stmt_list, &attribute), &offset) == 0)
        kp_lines_read(lines, &index->image, offset, unit->directory, index->code_start);
}

static void index_unit(struct kp_source_index *index, struct unit *unit)
{
    unit->indexed = true;
    Dwarf_Die root = unit->root;
    Dwarf_Attribute attribute;
    unit->directory = dwarf_formstring(dwarf_attr(&root, DW_AT_comp_dir, &attribute));
    read_lines(index, unit, &unit->lines);
    if (!kp_split_follow(&root, &index->package, unit->directory, index->root))
        kp_warn("inlined functions of %s are left out: its .dwo files are missing or stale\n"
                "  keep them where the compiler wrote them, or their .dwp package beside it",
                index->label);
    unit->entries = root.cu;
    struct walk walk = {index, unit, kp_entries_of(&root)};
    add_scopes(&walk, KP_NO_SPAN, 0, !is_c_family(dwarf_srclang(&root)));
    kp_entries_free(&walk.entries);
    kp_spans_seal(&unit->scope_spans);
}

static void read_scope(struct kp_source_index *index, const struct unit *unit, struct scope *scope)
{
    Dwarf_Die entry = {.addr = scope->entry, .cu = unit->entries};
    scope->call_file = number_of(&entry, DW_AT_call_file);
    scope->call_line = number_of(&entry, DW_AT_call_line);
    const char *symbol = symbol_of(index, entry);
    struct kp_map_entry *known = kp_map_put(&index->function_by_symbol, (uintptr_t)symbol);
    if (!known->number) {
        KP_VEC_PUSH(&index->functions,
                    (struct function){symbol, kp_string_pool_demangle(&index->strings, symbol)});
        known->number = index->functions.count;
    }
    scope->callee = (uint32_t)known->number;
}

// NULL if no unit has code at `vaddr`.
static struct unit *unit_at(struct kp_source_index *index, uint64_t vaddr)
{
    uint32_t rank = kp_spans_find(&index->unit_spans, vaddr);
    if (rank == KP_NO_SPAN)
        return NULL;
    struct unit *unit = &index->units.items[KP_NO_SPAN - 1 - rank];
    if (!unit->indexed)
        index_unit(index, unit);
    return unit;
}

size_t kp_source_index_frames(struct kp_source_index *index, uint64_t vaddr,
                              struct kp_source_frame frames[KP_MAX_INLINE_FRAMES])
{
    frames[0] = (struct kp_source_frame){0};
    struct unit *unit = unit_at(index, vaddr);
    if (!unit)
        return 1;

    const struct kp_line_row *row = kp_lines_at(&unit->lines, vaddr);
    if (row) {
        frames[0].file = kp_lines_path(&unit->lines, row->file, &index->strings);
        frames[0].line = row->line;
        frames[0].md5 = frames[0].file ? unit->lines.files.items[row->file].md5 : NULL;
    }

    size_t count = 1;
    for (uint32_t number = kp_spans_find(&unit->scope_spans, vaddr); number != KP_NO_SPAN;) {
        struct scope *scope = &unit->scopes.items[number];
        if (!scope->callee)
            read_scope(index, unit, scope);
        struct kp_source_frame *frame = &frames[count - 1];
        frame->symbol = index->functions.items[scope->callee - 1].symbol;
        frame->func = index->functions.items[scope->callee - 1].demangled;
        number = scope->caller;
        if (number == KP_NO_SPAN)
            break;
        frame->inlined = true;
        // With no room left, the last frame is written over until it is the outermost.
        count += count < KP_MAX_INLINE_FRAMES;
        frames[count - 1] = (struct kp_source_frame){
            .file = kp_lines_path(&unit->lines, scope->call_file, &index->strings),
            .line = scope->call_line};
    }
    return count;
}

bool kp_units_function(struct kp_source_index *index, uint64_t vaddr, Dwarf_Die *function)
{
    const struct unit *unit = unit_at(index, vaddr);
    uint32_t number = unit ? kp_spans_find(&unit->scope_spans, vaddr) : KP_NO_SPAN;
    if (number == KP_NO_SPAN)
        return false;
    while (unit->scopes.items[number].caller != KP_NO_SPAN)
        number = unit->scopes.items[number].caller;
    *function = (Dwarf_Die){.addr = unit->scopes.items[number].entry, .cu = unit->entries};
    return true;
}

uint64_t kp_units_next_line(struct kp_source_index *index, uint64_t vaddr)
{
    const struct unit *unit = unit_at(index, vaddr);
    const struct kp_line_row *row = unit ? kp_lines_at(&unit->lines, vaddr) : NULL;
    return row && row + 1 < unit->lines.rows.items + unit->lines.rows.count ? row[1].start : 0;
}

void kp_units_each(struct kp_source_index *index, void (*visit)(Dwarf_Die *root, void *context),
                   void *context)
{
    Dwarf *files[] = {index->dwarf, index->shared};
    for (size_t i = 0; i < KP_COUNT(files); i++) {
        Dwarf_Die root;
        for (Dwarf_CU *at = NULL;
             dwarf_get_units(files[i], at, &at, NULL, NULL, &root, NULL) == 0;) {
            Dwarf_Attribute attribute;
            const char *directory = dwarf_formstring(dwarf_attr(&root, DW_AT_comp_dir, &attribute));
            if (root.addr && kp_split_follow(&root, &index->package, directory, index->root))
                visit(&root, context);
        }
    }
}

static const struct kp_lines *discriminators_of(struct kp_source_index *index, struct unit *unit)
{
    if (!unit->discriminators) {
        unit->discriminators = KP_NEW(struct kp_lines);
        unit->discriminators->keeps_discriminators = true;
        read_lines(index, unit, unit->discriminators);
    }
    return unit->discriminators;
}

size_t kp_source_index_sites(struct kp_source_index *index, uint64_t vaddr,
                             struct kp_source_site sites[KP_MAX_INLINE_FRAMES])
{
    struct unit *unit = unit_at(index, vaddr);
    const struct kp_line_row *row =
        unit ? kp_lines_at(discriminators_of(index, unit), vaddr) : NULL;
    if (!row)
        return 0;
    struct kp_source_site site = {.line = row->line, .discriminator = row->discriminator};
    size_t count = 0;
    for (uint32_t number = kp_spans_find(&unit->scope_spans, vaddr); number != KP_NO_SPAN;) {
        struct scope *scope = &unit->scopes.items[number];
        if (!scope->callee)
            read_scope(index, unit, scope);
        Dwarf_Die entry = {.addr = scope->entry, .cu = unit->entries};
        int declared = 0;
        dwarf_decl_line(&entry, &declared);
        site.symbol = index->functions.items[scope->callee - 1].symbol;
        site.function_line = (uint32_t)declared;
        if (!site.symbol || count == KP_MAX_INLINE_FRAMES)
            return 0;
        sites[count++] = site;
        site.line = scope->call_line;
        site.discriminator = number_of(&entry, CALL_DISCRIMINATOR);
        number = scope->caller;
    }
    return count;
}
