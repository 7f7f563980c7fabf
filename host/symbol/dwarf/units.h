// What a source index lends to the readers of types and variables, for host/symbol/dwarf only.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

struct kp_source_index;

// Visits the top entry of every unit: split units for their skeletons, and dwz's shared ones too.
void kp_units_each(struct kp_source_index *index, void (*visit)(Dwarf_Die *root, void *context),
                   void *context);

// The function, not an inlined one, whose code holds `vaddr`.
bool kp_units_function(struct kp_source_index *index, uint64_t vaddr, Dwarf_Die *function);

// Where the second row of the line table from `vaddr` on starts, or 0.
uint64_t kp_units_next_line(struct kp_source_index *index, uint64_t vaddr);

// The entry that an attribute, which may be NULL, refers to.
bool kp_units_follow(const struct kp_source_index *index, Dwarf_Attribute *reference,
                     Dwarf_Die *entry);

// An attribute of `entry`, or of the abstract instance or declaration that it completes; or NULL.
Dwarf_Attribute *kp_units_attribute(const struct kp_source_index *index, Dwarf_Die entry,
                                    unsigned name, Dwarf_Attribute *result);
