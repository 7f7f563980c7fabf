#include "symbol/dwarf/catalog.h"

#include "base/buffer.h"
#include "symbol/dwarf/entries.h"

#include <dwarf.h>

#define MAX_DEPTH 128
#define MAX_PREFIX_BYTES 8192

void kp_catalog_free(struct kp_catalog *catalog)
{
    kp_map_free(&catalog->units);
    kp_map_free(&catalog->qualified_names);
    kp_map_free(&catalog->by_name);
    KP_VEC_FREE(&catalog->types);
    KP_VEC_FREE(&catalog->variables);
    kp_string_pool_free(&catalog->strings);
}

enum kp_ctype_kind kp_catalog_kind(int tag)
{
    switch (tag) {
    case DW_TAG_base_type:
        return KP_CTYPE_INTEGER;
    case DW_TAG_enumeration_type:
        return KP_CTYPE_ENUM;
    case DW_TAG_pointer_type:
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return KP_CTYPE_POINTER;
    case DW_TAG_array_type:
        return KP_CTYPE_ARRAY;
    case DW_TAG_structure_type:
    case DW_TAG_class_type:
        return KP_CTYPE_STRUCT;
    case DW_TAG_union_type:
        return KP_CTYPE_UNION;
    case DW_TAG_typedef:
        return KP_CTYPE_TYPEDEF;
    case DW_TAG_const_type:
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return KP_CTYPE_QUALIFIER;
    case DW_TAG_subroutine_type:
        return KP_CTYPE_PROTOTYPE;
    default:
        return KP_CTYPE_OTHER;
    }
}

bool kp_catalog_static_address(Dwarf_Attribute *location, Dwarf_Op *ops, size_t count,
                               uint64_t *vaddr)
{
    if (count != 1)
        return false;
    *vaddr = ops->number;
    Dwarf_Attribute address;
    if (ops->atom == DW_OP_addrx || ops->atom == DW_OP_GNU_addr_index)
        return dwarf_getlocation_attr(location, ops, &address) == 0 &&
               dwarf_formaddr(&address, vaddr) == 0;
    return ops->atom == DW_OP_addr;
}

static const char *own_name(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(entry, DW_AT_name, &attribute));
}

static uint64_t key_of(enum kp_ctype_kind kind, const char *name)
{
    return kp_hash_add(kp_hash_bytes(name, strlen(name)), kind);
}

static void add_type(struct kp_catalog *catalog, Dwarf_Die entry, enum kp_ctype_kind kind,
                     const char *name)
{
    if (dwarf_hasattr(&entry, DW_AT_declaration) || dwarf_hasattr(&entry, DW_AT_signature))
        return;
    struct kp_map_entry *known = kp_map_put(&catalog->by_name, key_of(kind, name));
    if (known->number) {
        struct kp_catalog_type *first = &catalog->types.items[known->number - 1];
        first->is_ambiguous |=
            kind != KP_CTYPE_TYPEDEF && dwarf_bytesize(&first->entry) != dwarf_bytesize(&entry);
        return;
    }
    KP_VEC_PUSH(&catalog->types, (struct kp_catalog_type){entry, name, kind, false});
    known->number = catalog->types.count;
}

static void add_variable(struct kp_catalog *catalog, Dwarf_Die entry)
{
    Dwarf_Attribute location;
    Dwarf_Block block;
    if (dwarf_formblock(dwarf_attr(&entry, DW_AT_location, &location), &block) != 0 ||
        block.length == 0)
        return;
    // libdw keeps each expression that it decodes, and most are those of locals.
    uint8_t first = block.data[0];
    if (first != DW_OP_addr && first != DW_OP_addrx && first != DW_OP_GNU_addr_index)
        return;
    Dwarf_Op *ops;
    size_t count;
    uint64_t vaddr;
    if (dwarf_getlocation(&location, &ops, &count) == 0 &&
        kp_catalog_static_address(&location, ops, count, &vaddr) && vaddr > 1)
        KP_VEC_PUSH(&catalog->variables, (struct kp_catalog_variable){vaddr, entry});
}

static const char *qualify(struct kp_catalog *catalog, const char *prefix, const char *name)
{
    if (!prefix || strlen(prefix) > MAX_PREFIX_BYTES)
        return name;
    KP_AUTO_FREE char *whole = kp_format("%s::%s", prefix, name);
    return kp_string_pool_intern(&catalog->strings, whole, strlen(whole));
}

// Gives the name of a type or namespace, or NULL. A definition may lie outside its namespace and
// refer to a declaration inside.
static const char *add_named(struct kp_catalog *catalog, Dwarf_Die entry, const char *prefix)
{
    const char *name = own_name(&entry);
    Dwarf_Attribute attribute;
    Dwarf_Die declaration;
    const char *declared =
        kp_units_follow(catalog->index, dwarf_attr(&entry, DW_AT_specification, &attribute),
                        &declaration)
            ? kp_map_get(&catalog->qualified_names, (uintptr_t)declaration.addr)
            : NULL;
    if (!name && !declared)
        return NULL;
    const char *whole = declared ? declared : qualify(catalog, prefix, name);
    if (whole != name)
        kp_map_put(&catalog->qualified_names, (uintptr_t)entry.addr)->pointer = (void *)whole;
    enum kp_ctype_kind kind = kp_catalog_kind(dwarf_tag(&entry));
    if (kind != KP_CTYPE_OTHER)
        add_type(catalog, entry, kind, whole);
    return whole;
}

// Takes one list of siblings.
static void add_entries(struct kp_catalog *catalog, struct kp_entries *entries, const char *prefix,
                        int depth)
{
    for (struct kp_entry entry; kp_entries_next(entries, &entry);) {
        Dwarf_Die die = {.addr = entry.bytes, .cu = entries->unit};
        enum kp_ctype_kind kind = kp_catalog_kind((int)entry.tag);
        bool is_scope =
            kind == KP_CTYPE_STRUCT || kind == KP_CTYPE_UNION || entry.tag == DW_TAG_namespace;
        const char *name = NULL;
        if (is_scope || kind == KP_CTYPE_ENUM || kind == KP_CTYPE_TYPEDEF ||
            kind == KP_CTYPE_INTEGER)
            name = add_named(catalog, die, prefix);
        else if (entry.tag == DW_TAG_variable)
            add_variable(catalog, die);
        if (entry.has_children && depth < MAX_DEPTH)
            add_entries(catalog, entries, name ? name : is_scope ? prefix : NULL, depth + 1);
        else if (entry.has_children)
            kp_entries_skip_children(entries, &entry);
    }
}

static void add_unit(Dwarf_Die *root, void *context)
{
    struct kp_catalog *catalog = context;
    if (kp_map_put(&catalog->units, (uintptr_t)root->cu)->number++)
        return;
    struct kp_entries entries = kp_entries_of(root);
    struct kp_entry top;
    if (kp_entries_next(&entries, &top) && top.has_children)
        add_entries(catalog, &entries, NULL, 0);
    kp_entries_free(&entries);
}

const char *kp_catalog_name(struct kp_catalog *catalog, Dwarf_Die entry)
{
    Dwarf_Die root;
    if (!catalog->is_complete && dwarf_diecu(&entry, &root, NULL, NULL))
        add_unit(&root, catalog);
    const char *name = kp_map_get(&catalog->qualified_names, (uintptr_t)entry.addr);
    name = name ? name : own_name(&entry);
    return name ? name : "";
}

void kp_catalog_complete(struct kp_catalog *catalog)
{
    if (catalog->is_complete)
        return;
    catalog->is_complete = true;
    kp_units_each(catalog->index, add_unit, catalog);
    KP_VEC_SORT_BY_START(&catalog->variables);
}

const struct kp_catalog_type *kp_catalog_find(struct kp_catalog *catalog, enum kp_ctype_kind kind,
                                              const char *name)
{
    kp_catalog_complete(catalog);
    const struct kp_map_entry *known = kp_map_find(&catalog->by_name, key_of(kind, name));
    return known ? &catalog->types.items[known->number - 1] : NULL;
}
