#include "symbol/dwarf/entries.h"

#include "base/prefetch.h"

#include <dwarf.h>

// Compilers number a unit's abbreviations from 1, and give an entry a dozen attributes or so.
#define MAX_CODE 65535
#define MAX_ATTRIBUTES 255

// The walk leaps over most types, which defeats the CPU's own prefetching.
#define PREFETCHED_BYTES 512

// In place of a form, which is never one of these.
enum {
    END = 0,
    SIBLING = 0xffff
};

// Passes the attributes of fixed size that come in a row, and then one of another kind.
struct kp_entry_step {
    uint16_t fixed_size;
    uint16_t form;
};

// An attribute of an abbreviation. A form of END follows the last.
struct kp_entry_attribute {
    uint16_t form;
    int16_t size;  // as size_of gives it
    int16_t place; // among the names that kp_entries_take was given, or -1
};

// What the entries of one abbreviation share.
struct kp_entry_shape {
    uint32_t first_step;
    uint16_t tag; // 0 until an entry has had this shape
    bool has_children, has_addresses;
    uint32_t first_attribute; // from 1; 0 until kp_entries_take has had this shape
};

struct kp_entries kp_entries_of(Dwarf_Die *root)
{
    struct kp_entries entries = {.unit = root->cu,
                                 .header = (char *)root->addr - dwarf_cuoffset(root)};
    Dwarf *dwarf = dwarf_cu_getdwarf(root->cu);
    Dwarf_Off next;
    Dwarf_Die last_byte;
    if (dwarf_next_unit(dwarf, dwarf_dieoffset(root) - dwarf_cuoffset(root), &next, NULL,
                        &entries.version, NULL, &entries.address_size, &entries.offset_size, NULL,
                        NULL) == 0 &&
        dwarf_offdie(dwarf, next - 1, &last_byte) && last_byte.addr >= root->addr)
        entries.scan = (struct kp_scan){root->addr, (char *)last_byte.addr + 1, false};
    return entries;
}

void kp_entries_free(struct kp_entries *entries)
{
    KP_VEC_FREE(&entries->shapes);
    KP_VEC_FREE(&entries->steps);
    KP_VEC_FREE(&entries->attributes);
}

// -1 unless all values of the form have one size.
static int size_of(const struct kp_entries *entries, uint64_t form)
{
    // clang-format off
    switch (form) {
    case DW_FORM_flag_present: case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1: case DW_FORM_ref1: case DW_FORM_strx1: case DW_FORM_addrx1:
    case DW_FORM_flag:
        return 1;
    case DW_FORM_data2: case DW_FORM_ref2: case DW_FORM_strx2: case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3: case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4: case DW_FORM_ref4: case DW_FORM_strx4: case DW_FORM_addrx4:
    case DW_FORM_ref_sup4:
        return 4;
    case DW_FORM_data8: case DW_FORM_ref8: case DW_FORM_ref_sig8: case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return entries->address_size;
    case DW_FORM_ref_addr:
        return entries->version == 2 ? entries->address_size : entries->offset_size;
    case DW_FORM_sec_offset: case DW_FORM_strp: case DW_FORM_line_strp: case DW_FORM_strp_sup:
    case DW_FORM_GNU_ref_alt: case DW_FORM_GNU_strp_alt:
        return entries->offset_size;
    default:
        return -1;
    }
    // clang-format on
}

// An unknown form ends the scan.
static void skip_value(const struct kp_entries *entries, struct kp_scan *scan, uint64_t form)
{
    while (form == DW_FORM_indirect)
        form = kp_scan_uleb(scan);
    // clang-format off
    switch (form) {
    case DW_FORM_udata: case DW_FORM_sdata: case DW_FORM_ref_udata: case DW_FORM_strx:
    case DW_FORM_addrx: case DW_FORM_loclistx: case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index: case DW_FORM_GNU_str_index:
        kp_scan_uleb(scan);
        break;
    case DW_FORM_exprloc: case DW_FORM_block:
        kp_scan_part(scan, kp_scan_uleb(scan));
        break;
    case DW_FORM_block1:
        kp_scan_part(scan, kp_scan_u8(scan));
        break;
    case DW_FORM_block2: case DW_FORM_block4:
        kp_scan_part(scan, kp_scan_number(scan, form == DW_FORM_block2 ? 2 : 4));
        break;
    case DW_FORM_string:
        kp_scan_string(scan);
        break;
    default:
        kp_scan_part(scan, (uint64_t)size_of(entries, form));
    }
    // clang-format on
}

// Has libdw read the abbreviation of the entry at `bytes`. The tag is 0 if that fails.
static struct kp_entry_shape read_shape(struct kp_entries *entries, void *bytes)
{
    Dwarf_Die die = {.addr = bytes, .cu = entries->unit};
    int has_children = dwarf_haschildren(&die);
    if (has_children < 0)
        return (struct kp_entry_shape){0};
    struct kp_entry_shape shape = {(uint32_t)entries->steps.count, (uint16_t)dwarf_tag(&die),
                                   has_children, false, 0};
    uint16_t fixed_size = 0;
    unsigned name, form;
    for (size_t i = 0; dwarf_getabbrevattr(die.abbrev, i, &name, &form, NULL) == 0; i++) {
        if (i == MAX_ATTRIBUTES || form == END || form >= SIBLING)
            return (struct kp_entry_shape){0};
        shape.has_addresses |= name == DW_AT_low_pc || name == DW_AT_ranges;
        if (name == DW_AT_sibling && form == DW_FORM_ref4)
            form = SIBLING;
        int size = size_of(entries, form);
        if (size < 0)
            KP_VEC_PUSH(&entries->steps, (struct kp_entry_step){fixed_size, (uint16_t)form});
        fixed_size = size < 0 ? 0 : (uint16_t)(fixed_size + size);
    }
    KP_VEC_PUSH(&entries->steps, (struct kp_entry_step){fixed_size, END});
    return shape;
}

// NULL if the abbreviation is missing or damaged.
static const struct kp_entry_shape *learn_shape(struct kp_entries *entries, uint64_t code,
                                                void *bytes)
{
    if (code > MAX_CODE)
        return NULL;
    while (entries->shapes.count <= code)
        KP_VEC_PUSH(&entries->shapes, (struct kp_entry_shape){0});
    struct kp_entry_shape *shape = &entries->shapes.items[code];
    *shape = read_shape(entries, bytes);
    return shape->tag ? shape : NULL;
}

bool kp_entries_next(struct kp_entries *entries, struct kp_entry *entry)
{
    struct kp_scan *scan = &entries->scan;
    void *bytes = (void *)scan->at;
    kp_prefetch(scan->at, PREFETCHED_BYTES);
    uint64_t code = kp_scan_uleb(scan);
    if (code == 0)
        return false;
    const struct kp_entry_shape *shape =
        code < entries->shapes.count && entries->shapes.items[code].tag
            ? &entries->shapes.items[code]
            : learn_shape(entries, code, bytes);
    if (!shape) {
        kp_scan_fail(scan);
        return false;
    }
    *entry = (struct kp_entry){bytes, NULL, shape->tag, shape->has_children, shape->has_addresses};
    for (const struct kp_entry_step *step = &entries->steps.items[shape->first_step];; step++) {
        kp_scan_part(scan, step->fixed_size);
        if (step->form == END)
            return true;
        if (step->form == SIBLING) {
            struct kp_scan unit = {entries->header, scan->end, false};
            entry->sibling = kp_scan_part(&unit, kp_scan_number(scan, 4)).end;
        } else {
            skip_value(entries, scan, step->form);
        }
    }
}

// read_shape has checked their forms and their number.
static void list_attributes(struct kp_entries *entries, Dwarf_Die *die, const uint16_t *names)
{
    unsigned name, form;
    dwarf_tag(die); // sets its abbreviation
    for (size_t i = 0; dwarf_getabbrevattr(die->abbrev, i, &name, &form, NULL) == 0; i++) {
        struct kp_entry_attribute attribute = {(uint16_t)form, (int16_t)size_of(entries, form), -1};
        for (int16_t place = 0; names[place]; place++) {
            if (names[place] == name)
                attribute.place = place;
        }
        KP_VEC_PUSH(&entries->attributes, attribute);
    }
    KP_VEC_PUSH(&entries->attributes, (struct kp_entry_attribute){.form = END});
}

void kp_entries_take(struct kp_entries *entries, const struct kp_entry *entry,
                     const uint16_t *names, Dwarf_Attribute *found)
{
    Dwarf_Die die = {.addr = entry->bytes, .cu = entries->unit};
    struct kp_scan scan = {entry->bytes, entries->scan.end, false};
    struct kp_entry_shape *shape = &entries->shapes.items[kp_scan_uleb(&scan)];
    if (!shape->first_attribute) {
        shape->first_attribute = (uint32_t)entries->attributes.count + 1;
        list_attributes(entries, &die, names);
    }
    const struct kp_entry_attribute *each = &entries->attributes.items[shape->first_attribute - 1];
    for (; each->form != END; each++) {
        unsigned char *value = (unsigned char *)scan.at;
        if (each->size < 0)
            skip_value(entries, &scan, each->form);
        else
            kp_scan_part(&scan, (uint64_t)each->size);
        if (each->place < 0 || scan.overrun)
            continue;
        // The values of these two are elsewhere.
        if (each->form == DW_FORM_implicit_const || each->form == DW_FORM_indirect)
            dwarf_attr(&die, names[each->place], &found[each->place]);
        else
            found[each->place] = (Dwarf_Attribute){names[each->place], each->form, value, die.cu};
    }
}

// A damaged link must not send us round again.
static bool go_to_sibling(struct kp_entries *entries, const struct kp_entry *entry)
{
    if (!entry->sibling || entry->sibling <= entries->scan.at)
        return false;
    entries->scan.at = entry->sibling;
    return true;
}

void kp_entries_skip_children(struct kp_entries *entries, const struct kp_entry *parent)
{
    for (size_t depth = !go_to_sibling(entries, parent); depth > 0;) {
        struct kp_entry entry;
        if (!kp_entries_next(entries, &entry))
            depth--;
        else if (entry.has_children && !go_to_sibling(entries, &entry))
            depth++;
    }
}
