// The columns that follow from a data address.
#pragma once

#include "table/column.h"

// Up to a NULL.
extern const char *const kp_data_column_names[];

// A new column for one of those names. It may be packed.
struct kp_column *kp_derive_data_column(const struct kp_column *addresses, const char *name);
