#include "symbol/dwarf/unit_reader.h"

#include "symbol/dwarf/entries.h"

#include <dwarf.h>

#define MAX_DEPTH 512

bool kp_spans_add_entry(struct kp_spans *spans, Dwarf_Die *entry, uint64_t code_start,
                        uint32_t value)
{
    size_t before = spans->all.count;
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;) {
        if (start >= code_start)
            kp_spans_add(spans, start, end, value);
    }
    return spans->all.count > before;
}

const char *kp_unit_directory(Dwarf_Die *root)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(root, DW_AT_comp_dir, &attribute));
}

void kp_unit_read_lines(struct kp_lines *lines, const struct kp_image *image, Dwarf_Die *root,
                        uint64_t code_start)
{
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (dwarf_formudata(dwarf_attr(root, DW_AT_stmt_list, &attribute), &offset) == 0)
        kp_lines_read(lines, image, offset, kp_unit_directory(root), code_start);
}

struct walk {
    const struct kp_unit_reader *reader;
    struct kp_unit_draft draft;
    struct kp_lines lines;
    uint32_t *file_numbers; // in the draft and from 1, by those in `lines`
    const char *root;       // the bytes of the entry that scopes' places count from
    struct kp_entries entries;
    struct kp_map by_origin; // the number of an abstract instance's function, from 1
    kp_found_names *names;
};

// Its number among the unit's names.
static uint32_t add_name(struct walk *walk, const char *text)
{
    if (!text)
        return KP_NO_NAME;
    KP_VEC_PUSH(walk->names, text);
    return (uint32_t)walk->names->count - 1;
}

// Most of a unit's files are headers without code, and are left out.
static uint32_t add_file(struct walk *walk, uint32_t file)
{
    if (file >= walk->lines.files.count)
        return KP_NO_NAME;
    if (!walk->file_numbers[file]) {
        const uint8_t *md5 = walk->lines.files.items[file].md5;
        struct kp_unit_file added = {
            .name = add_name(walk, kp_lines_path(&walk->lines, file, walk->reader->paths)),
            .has_md5 = md5 != NULL};
        if (md5)
            memcpy(added.md5, md5, sizeof(added.md5));
        KP_VEC_PUSH(&walk->draft.files, added);
        walk->file_numbers[file] = (uint32_t)walk->draft.files.count;
    }
    return walk->file_numbers[file] - 1;
}

// The rows of all sequences in one order, with a row without a file wherever a gap begins.
static void add_rows(struct walk *walk)
{
    const struct kp_lines *lines = &walk->lines;
    KP_VEC_RESERVE(&walk->draft.rows, lines->rows.count + lines->sequences.all.count);
    KP_VEC_EACH (span, &lines->sequences.all) {
        uint64_t start = span->start, end = start + span->size;
        size_t count = walk->draft.rows.count;
        walk->draft.rows.count -= count && walk->draft.rows.items[count - 1].start == start;
        const struct kp_line_row *last =
            lines->rows.items + lines->sequence_ends.items[span->value];
        for (const struct kp_line_row *row = kp_lines_at(lines, start);
             row && row < last && row->start < end; row++) {
            struct kp_line_row added = {
                KP_MAX(row->start, start), {add_file(walk, row->file)}, row->line};
            KP_VEC_PUSH(&walk->draft.rows, added);
        }
        KP_VEC_PUSH(&walk->draft.rows, (struct kp_line_row){end, {KP_NO_NAME}, 0});
    }
}

// What a scope needs of an entry.
enum {
    LOW,
    HIGH,
    ORIGIN,
    CALL_FILE,
    CALL_LINE,
    ATTRIBUTES
};

static const uint16_t ATTRIBUTE_NAMES[] = {DW_AT_low_pc,    DW_AT_high_pc,   DW_AT_abstract_origin,
                                           DW_AT_call_file, DW_AT_call_line, 0};

static Dwarf_Attribute *if_present(Dwarf_Attribute *attribute)
{
    return attribute->code ? attribute : NULL;
}

// Returns whether the entry has any code.
static bool add_ranges(struct walk *walk, Dwarf_Die *entry, Dwarf_Attribute *attributes)
{
    uint32_t number = (uint32_t)walk->draft.scopes.count;
    uint64_t code_start = walk->reader->code_start;
    Dwarf_Addr start;
    Dwarf_Word size;
    unsigned form = attributes[HIGH].form;
    if ((form != DW_FORM_data4 && form != DW_FORM_data8) ||
        dwarf_formaddr(if_present(&attributes[LOW]), &start) != 0 ||
        dwarf_formudata(&attributes[HIGH], &size) != 0)
        return kp_spans_add_entry(&walk->draft.spans, entry, code_start, number);
    bool has_code = start >= code_start && start < start + size;
    if (has_code)
        kp_spans_add(&walk->draft.spans, start, start + size, number);
    return has_code;
}

static uint32_t add_function(struct walk *walk, Dwarf_Die entry, Dwarf_Attribute *inlined_origin)
{
    const struct kp_dwarf_view *view = walk->reader->view;
    Dwarf_Die origin;
    if (!kp_dwarf_view_follow(view, inlined_origin, &origin))
        return add_name(walk, kp_dwarf_view_symbol(view, entry));
    struct kp_map_entry *known = kp_map_put(&walk->by_origin, (uintptr_t)origin.addr);
    if (!known->number)
        known->number = (uint64_t)add_name(walk, kp_dwarf_view_symbol(view, entry)) + 1;
    return (uint32_t)(known->number - 1);
}

// Returns the scope that holds the children of `entry`: its own if it has code, else `caller`.
static uint32_t add_scope(struct walk *walk, const struct kp_entry *entry, uint32_t caller)
{
    bool is_inlined = entry->tag == DW_TAG_inlined_subroutine;
    if (is_inlined && caller == KP_NO_SPAN)
        return caller;
    Dwarf_Die die = {.addr = entry->bytes, .cu = walk->entries.unit};
    Dwarf_Attribute attributes[ATTRIBUTES] = {0};
    kp_entries_take(&walk->entries, entry, ATTRIBUTE_NAMES, attributes);
    if (!add_ranges(walk, &die, attributes))
        return caller;
    struct kp_unit_scope scope = {
        .place = (uint32_t)((const char *)entry->bytes - walk->root),
        .caller = is_inlined ? caller : KP_NO_SPAN,
        .function = add_function(walk, die, is_inlined ? if_present(&attributes[ORIGIN]) : NULL),
        .call_file = is_inlined
                         ? add_file(walk, kp_dwarf_number(if_present(&attributes[CALL_FILE])))
                         : KP_NO_NAME,
        .call_line = kp_dwarf_number(if_present(&attributes[CALL_LINE])),
    };
    KP_VEC_PUSH(&walk->draft.scopes, scope);
    return (uint32_t)walk->draft.scopes.count - 1;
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

void kp_unit_read(struct kp_unit_index *unit, kp_found_names *names,
                  const struct kp_unit_reader *reader, Dwarf_Die root, Dwarf_Die entries_root)
{
    struct walk walk = {.reader = reader,
                        .root = entries_root.addr,
                        .entries = kp_entries_of(&entries_root),
                        .names = names};
    kp_unit_read_lines(&walk.lines, reader->image, &root, reader->code_start);
    KP_AUTO_FREE uint32_t *file_numbers = kp_alloc(walk.lines.files.count, sizeof(*file_numbers));
    walk.file_numbers = file_numbers;
    add_rows(&walk);
    add_scopes(&walk, KP_NO_SPAN, 0, !is_c_family(dwarf_srclang(&entries_root)));
    kp_spans_seal(&walk.draft.spans);
    kp_unit_index_pack(unit, &walk.draft, names->count);
    kp_entries_free(&walk.entries);
    kp_lines_free(&walk.lines);
    kp_map_free(&walk.by_origin);
}
