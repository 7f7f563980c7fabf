// Steps through the entries of one DWARF unit without reading their attributes. libdw's own walk
// goes over each entry's attributes once for its children, again for its sibling, and takes a lock.
#pragma once

#include "base/scan.h"
#include "base/vec.h"

#include <elfutils/libdw.h>

struct kp_entry {
    void *bytes;         // with the unit's Dwarf_CU, it makes a Dwarf_Die
    const char *sibling; // NULL unless the entry says where that is
    unsigned tag;
    bool has_children;
    bool has_addresses; // which may be those of code that the linker dropped
};

struct kp_entries {
    struct kp_scan scan;
    const char *header; // the unit's; references count from here
    Dwarf_CU *unit;
    Dwarf_Half version;
    uint8_t address_size, offset_size;
    KP_VEC(struct kp_entry_shape) shapes; // by abbreviation code
    KP_VEC(struct kp_entry_step) steps;
    KP_VEC(struct kp_entry_attribute) attributes;
};

// The first is `root` itself. There are none if the unit's header is damaged.
struct kp_entries kp_entries_of(Dwarf_Die *root);
void kp_entries_free(struct kp_entries *entries);

// An entry's children, if it has any, come next. False at the end of a list of siblings, and from
// any damage on.
bool kp_entries_next(struct kp_entries *entries, struct kp_entry *entry);

// Sets each of `found` that `entry` has, by `names`, which end with 0 and are the same in every
// call.
void kp_entries_take(struct kp_entries *entries, const struct kp_entry *entry,
                     const uint16_t *names, Dwarf_Attribute *found);

// `parent` is the latest entry, and has children.
void kp_entries_skip_children(struct kp_entries *entries, const struct kp_entry *parent);
