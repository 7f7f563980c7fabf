// Reads DWARF's types and fixed variables into the model of symbol/types.
#pragma once

#include "symbol/types/variable.h"

struct kp_source_index;

// `index` must have been made with its variables, and must outlive the result.
struct kp_types *kp_dwarf_types_new(struct kp_source_index *index);
void kp_dwarf_types_free(struct kp_types *types); // takes NULL

// The rest take only what kp_dwarf_types_new gave.

// The variable that holds `vaddr`.
bool kp_dwarf_global(struct kp_types *types, uint64_t vaddr, struct kp_global *global);

// What the function that starts at `vaddr` returns; 0 if nothing, or if none does.
kp_type_id kp_dwarf_result(struct kp_types *types, uint64_t vaddr);

// For the reader of variables. `entry` is a Dwarf_Die.
struct kp_source_index *kp_dwarf_index(struct kp_types *types);
kp_type_id kp_dwarf_type_of(struct kp_types *types, const void *entry);
const char *kp_dwarf_name_of(struct kp_types *types, const void *entry);
