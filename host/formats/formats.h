// Tables as text files. All are valid UTF-8, whatever bytes the names hold.
#pragma once

#include "formats/output.h"
#include "table/table.h"

// These write the stored columns. Integers are exact, and doubles read back as they were.
void kp_export_csv(struct kp_output *output, const struct kp_table *table);
void kp_export_json(struct kp_output *output, const struct kp_table *table);

// A line for each distinct stack of names: its frames from the root, and how many rows have it,
// or unless `counts` is NULL, the sum of that.
bool kp_export_folded(struct kp_output *output, const struct kp_table *table,
                      const struct kp_column *counts, struct kp_error *err);

// Appends the functions of a stack as such a line has them.
void kp_fold_stack(struct kp_buffer *out, struct kp_dictionary *dictionary, uint32_t stack);

// A new column of strings: the same for each row of a column of stacks.
struct kp_column *kp_fold_column(const struct kp_column *stacks);
// Appends one function, after a semicolon unless it is the first.
void kp_fold_frame(struct kp_buffer *out, struct kp_string name, bool first);
