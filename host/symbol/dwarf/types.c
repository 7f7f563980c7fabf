#include "symbol/dwarf/types.h"

#include "symbol/dwarf/catalog.h"

#include <dwarf.h>

#define MAX_MEMBERS 65536

// An array of several dimensions is one entry with a subrange for each. Each subrange after the
// first stands for an array of its own.
struct known_entry {
    Dwarf_Die die;
    kp_type_id item; // for a subrange
};

struct dwarf_types {
    struct kp_types types;
    struct kp_catalog catalog;
    KP_VEC(struct known_entry) entries; // by id, from 1
    struct kp_map ids;                  // by the entries' bytes
};

static kp_type_id id_of(struct dwarf_types *dwarf, Dwarf_Die die, kp_type_id item)
{
    struct kp_map_entry *known = kp_map_put(&dwarf->ids, (uintptr_t)die.addr);
    if (!known->number) {
        KP_VEC_PUSH(&dwarf->entries, (struct known_entry){die, item});
        known->number = dwarf->entries.count;
    }
    return known->number;
}

struct kp_source_index *kp_dwarf_index(struct kp_types *types)
{
    return ((struct dwarf_types *)types)->catalog.index;
}

static kp_type_id referred(struct kp_types *types, Dwarf_Die entry, unsigned name)
{
    const struct kp_source_index *index = kp_dwarf_index(types);
    Dwarf_Attribute attribute;
    return kp_units_follow(index, kp_units_attribute(index, entry, name, &attribute), &entry)
               ? id_of((struct dwarf_types *)types, entry, 0)
               : 0;
}

kp_type_id kp_dwarf_type_of(struct kp_types *types, const void *entry)
{
    return referred(types, *(const Dwarf_Die *)entry, DW_AT_type);
}

const char *kp_dwarf_name_of(struct kp_types *types, const void *entry)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(kp_units_attribute(
        kp_dwarf_index(types), *(const Dwarf_Die *)entry, DW_AT_name, &attribute));
    return name ? name : "";
}

// Leaves `*number` as it is if there is none.
static bool read_number(Dwarf_Die *entry, unsigned name, uint64_t *number)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    if (dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) != 0)
        return false;
    *number = value;
    return true;
}

// False for a virtual base class, which has no fixed place.
static bool read_byte_offset(Dwarf_Die *entry, uint64_t *offset)
{
    Dwarf_Attribute attribute;
    if (!dwarf_attr(entry, DW_AT_data_member_location, &attribute))
        return true;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_getlocation(&attribute, &ops, &count) != 0 || count != 1 ||
        ops->atom != DW_OP_plus_uconst)
        return false;
    *offset = ops->number;
    return true;
}

static void add_member(struct kp_types *types, Dwarf_Die *entry, struct kp_ctype *type)
{
    uint64_t offset = 0, bits = 0, from_top, storage_size;
    if (dwarf_hasattr(entry, DW_AT_declaration) || !read_byte_offset(entry, &offset))
        return;
    struct kp_member member = {.name = kp_dwarf_name_of(types, entry),
                               .type = kp_dwarf_type_of(types, entry),
                               .bit_offset = 8 * offset};
    read_number(entry, DW_AT_bit_size, &bits);
    member.bits = (uint32_t)KP_MIN(bits, 128);
    // Before DWARF 4, a bit field is counted from the top of its storage unit.
    if (read_number(entry, DW_AT_bit_offset, &from_top) &&
        read_number(entry, DW_AT_byte_size, &storage_size))
        member.bit_offset += 8 * storage_size - from_top - bits;
    read_number(entry, DW_AT_data_bit_offset, &member.bit_offset);
    KP_VEC_PUSH(&type->members, member);
}

static void add_members(struct kp_types *types, Dwarf_Die *parent, struct kp_ctype *type, int depth)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end && type->members.count < MAX_MEMBERS;
         end = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        struct kp_member member = {0};
        if (tag == DW_TAG_member || tag == DW_TAG_inheritance) {
            add_member(types, &child, type);
        } else if ((tag == DW_TAG_variant_part || tag == DW_TAG_variant) && depth < 2) {
            add_members(types, &child, type, depth + 1);
        } else if (tag == DW_TAG_enumerator || tag == DW_TAG_formal_parameter) {
            member.name = kp_dwarf_name_of(types, &child);
            member.type = kp_dwarf_type_of(types, &child);
            read_number(&child, DW_AT_const_value, (uint64_t *)&member.value);
            KP_VEC_PUSH(&type->members, member);
        }
    }
}

// libstdc++'s containers keep each element in bytes, whose template parameter is its type.
static bool add_stored_element(struct kp_types *types, Dwarf_Die *entry, struct kp_ctype *type)
{
    static const char PREFIX[] = "__gnu_cxx::__aligned_";
    Dwarf_Die child;
    if (strncmp(type->name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    for (int end = dwarf_child(entry, &child); !end; end = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) == DW_TAG_template_type_parameter) {
            KP_VEC_PUSH(&type->members,
                        (struct kp_member){.name = "", .type = kp_dwarf_type_of(types, &child)});
            return true;
        }
    }
    return false;
}

static void describe_dimension(struct dwarf_types *dwarf, Dwarf_Die subrange, kp_type_id item,
                               struct kp_ctype *type)
{
    type->kind = KP_CTYPE_ARRAY;
    uint64_t last;
    if (!read_number(&subrange, DW_AT_count, &type->count) &&
        read_number(&subrange, DW_AT_upper_bound, &last))
        type->count = last + 1;
    bool has_more =
        dwarf_siblingof(&subrange, &subrange) == 0 && dwarf_tag(&subrange) == DW_TAG_subrange_type;
    type->target = has_more ? id_of(dwarf, subrange, item) : item;
}

static void describe_number(struct kp_types *types, Dwarf_Die *entry, struct kp_ctype *type)
{
    uint64_t encoding = 0;
    Dwarf_Die underlying;
    Dwarf_Attribute attribute;
    if (!read_number(entry, DW_AT_encoding, &encoding) &&
        kp_units_follow(kp_dwarf_index(types), dwarf_attr(entry, DW_AT_type, &attribute),
                        &underlying) &&
        dwarf_peel_type(&underlying, &underlying) == 0)
        read_number(&underlying, DW_AT_encoding, &encoding);
    type->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    type->is_boolean = encoding == DW_ATE_boolean;
    if (encoding == DW_ATE_float || encoding == DW_ATE_complex_float)
        type->kind = KP_CTYPE_FLOAT;
}

static const char *keyword_of(int tag)
{
    return tag == DW_TAG_structure_type     ? "struct"
           : tag == DW_TAG_class_type       ? "class"
           : tag == DW_TAG_union_type       ? "union"
           : tag == DW_TAG_enumeration_type ? "enum"
                                            : NULL;
}

static void describe(struct kp_types *types, kp_type_id id, struct kp_ctype *type)
{
    struct dwarf_types *dwarf = (struct dwarf_types *)types;
    if (id > dwarf->entries.count)
        return;
    struct known_entry known = dwarf->entries.items[id - 1];
    Dwarf_Die *entry = &known.die, child;
    int tag = dwarf_tag(entry);
    if (tag == DW_TAG_subrange_type && known.item) {
        describe_dimension(dwarf, *entry, known.item, type);
        return;
    }
    // With -fdebug-types-section, an entry may only stand for one in a type unit.
    if (dwarf_hasattr(entry, DW_AT_signature)) {
        type->kind = KP_CTYPE_QUALIFIER;
        type->target = referred(types, *entry, DW_AT_signature);
        return;
    }
    type->kind = kp_catalog_kind(tag);
    type->keyword = keyword_of(tag);
    type->name = kp_catalog_name(&dwarf->catalog, *entry);
    type->target = kp_dwarf_type_of(types, entry);
    type->size = type->kind == KP_CTYPE_POINTER ? sizeof(uint64_t) : 0;
    read_number(entry, DW_AT_byte_size, &type->size);
    if (type->kind == KP_CTYPE_INTEGER || type->kind == KP_CTYPE_ENUM)
        describe_number(types, entry, type);
    if (kp_ctype_is_record(type) && dwarf_hasattr(entry, DW_AT_declaration))
        type->kind = KP_CTYPE_FORWARD;
    else if (type->kind == KP_CTYPE_ARRAY && dwarf_child(entry, &child) == 0)
        describe_dimension(dwarf, child, type->target, type);
    else if ((type->keyword || type->kind == KP_CTYPE_PROTOTYPE) &&
             !add_stored_element(types, entry, type))
        add_members(types, entry, type, 0);
}

static void each(struct kp_types *types, enum kp_ctype_kind kind, const char *prefix,
                 kp_type_visitor *visit, void *context)
{
    struct dwarf_types *dwarf = (struct dwarf_types *)types;
    kp_catalog_complete(&dwarf->catalog);
    size_t length = strlen(prefix);
    KP_VEC_EACH (type, &dwarf->catalog.types) {
        if (type->kind == kind && strncmp(type->name, prefix, length) == 0 &&
            !visit(id_of(dwarf, type->entry, 0), type->name, context))
            break;
    }
}

static kp_type_id find(struct kp_types *types, enum kp_ctype_kind kind, const char *name,
                       bool *is_unique)
{
    struct dwarf_types *dwarf = (struct dwarf_types *)types;
    const struct kp_catalog_type *type = kp_catalog_find(&dwarf->catalog, kind, name);
    *is_unique = type && !type->is_ambiguous;
    return type ? id_of(dwarf, type->entry, 0) : 0;
}

struct kp_types *kp_dwarf_types_new(struct kp_source_index *index)
{
    static const struct kp_types_reader READER = {describe, each, find};
    struct dwarf_types *dwarf = KP_NEW(struct dwarf_types);
    dwarf->types.reader = &READER;
    dwarf->catalog.index = index;
    return &dwarf->types;
}

void kp_dwarf_types_free(struct kp_types *types)
{
    struct dwarf_types *dwarf = (struct dwarf_types *)types;
    if (!dwarf)
        return;
    kp_types_clear(types);
    kp_catalog_free(&dwarf->catalog);
    KP_VEC_FREE(&dwarf->entries);
    kp_map_free(&dwarf->ids);
    free(dwarf);
}

bool kp_dwarf_global(struct kp_types *types, uint64_t vaddr, struct kp_global *global)
{
    struct kp_catalog *catalog = &((struct dwarf_types *)types)->catalog;
    kp_catalog_complete(catalog);
    size_t count = KP_VEC_COUNT_UP_TO(&catalog->variables, vaddr);
    if (count == 0)
        return false;
    const struct kp_catalog_variable *variable = &catalog->variables.items[count - 1];
    *global = (struct kp_global){variable->vaddr, kp_dwarf_name_of(types, &variable->entry),
                                 kp_dwarf_type_of(types, &variable->entry)};
    return vaddr - global->vaddr < kp_types_bare(types, global->type)->size;
}

kp_type_id kp_dwarf_result(struct kp_types *types, uint64_t vaddr)
{
    Dwarf_Die function;
    Dwarf_Addr base, start, end;
    bool starts_there = kp_units_function(kp_dwarf_index(types), vaddr, &function) &&
                        dwarf_ranges(&function, 0, &base, &start, &end) > 0 && start == vaddr;
    return starts_there ? kp_dwarf_type_of(types, &function) : 0;
}
