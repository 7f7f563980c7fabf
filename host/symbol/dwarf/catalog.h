// Finds DWARF's types by name and its variables by address, and knows the namespaces that types lie
// in, which their own entries do not say. A unit is read when first needed; a search reads all.
#pragma once

#include "symbol/dwarf/units.h"
#include "symbol/spans.h"
#include "symbol/types/types.h"

struct kp_catalog_type {
    Dwarf_Die entry;
    const char *name;
    enum kp_ctype_kind kind;
    bool is_ambiguous; // another of that name has a different size
};

struct kp_catalog_variable {
    uint64_t vaddr;
    Dwarf_Die entry;
};

// Zero it, and set `index`.
struct kp_catalog {
    struct kp_source_index *index;
    bool is_complete;
    struct kp_map units;           // those that were read, by their Dwarf_CU
    struct kp_map qualified_names; // of nested types, by their entries' bytes
    struct kp_map by_name;         // a place in `types`, from 1
    KP_VEC(struct kp_catalog_type) types;
    KP_VEC(struct kp_catalog_variable) variables; // by address, once complete
    struct kp_string_pool strings;
};

void kp_catalog_free(struct kp_catalog *catalog);

// What a tag is in the model.
enum kp_ctype_kind kp_catalog_kind(int tag);

// A type's name with its namespaces; empty if it has none.
const char *kp_catalog_name(struct kp_catalog *catalog, Dwarf_Die entry);

// Reads the remaining units.
void kp_catalog_complete(struct kp_catalog *catalog);

// The first definition with that name, or NULL.
const struct kp_catalog_type *kp_catalog_find(struct kp_catalog *catalog, enum kp_ctype_kind kind,
                                              const char *name);

// Whether a location is a fixed address and nothing else.
bool kp_catalog_static_address(Dwarf_Attribute *location, Dwarf_Op *ops, size_t count,
                               uint64_t *vaddr);
