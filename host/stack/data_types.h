// The columns that say what type of data a row touched. They follow from its data address and its
// instruction together, and failing those from the allocation that held the address.
#pragma once

#include "symbol/types/types.h"
#include "table/table.h"

struct kp_module;

#define KP_DATA_TYPE_COLUMNS "data_type", "data_field", "data_offset", "data_untyped"

// As struct kp_dictionary_kind's `derive_jointly`.
bool kp_derive_data_types(struct kp_table *table, const char *name);

// A copy of the table with those columns as hidden ones, for a file that must do without the
// binaries. Deriving goes by such columns where it finds them.
struct kp_table *kp_table_with_data_types(struct kp_table *table);

// The type of the first row whose `data_type` is `name`, and a new reference to the module that
// has it. NULL if there is none, or if its binary is not at hand.
struct kp_module *kp_table_find_data_type(struct kp_table *table, const char *name,
                                          kp_type_id *type);
