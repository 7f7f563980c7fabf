// The names of a store's addresses, each worked out once, and the columns that follow from them.
#pragma once

#include "stack/store.h"
#include "symbol/names.h"
#include "table/table.h"

struct kp_symbolizer;

// The store's own symbolizer, made at first use.
struct kp_symbolizer *kp_stacks_symbolizer(struct kp_stacks *stacks);

// The pool that the ids below belong to.
struct kp_strings *kp_symbolizer_strings(struct kp_symbolizer *symbolizer);

struct kp_frame_names {
    uint32_t func; // without a symbol, "module+0xoffset" or "[unknown]"
    uint32_t module;
    bool has_symbol;
    enum kp_code_kind kind;
};

// Reads no DWARF.
struct kp_frame_names kp_symbolizer_names(struct kp_symbolizer *symbolizer, uint32_t location,
                                          uint64_t ip);

struct kp_named_frame {
    uint32_t func;
    uint32_t file; // 0 if unknown
    uint32_t line; // 0 if unknown
};

// The functions at an address, from the innermost inlined one to the symbol: at least one.
// Valid until the next call.
const struct kp_named_frame *kp_symbolizer_frames(struct kp_symbolizer *symbolizer,
                                                  uint32_t location, uint64_t ip, size_t *count);

// Symbolizes many addresses together, which is several times as fast as one by one, and with
// `with_frames` reads their DWARF. Gives a number for each, in an array that the caller frees.
uint32_t *kp_symbolizer_locate(struct kp_symbolizer *symbolizer, const struct kp_stack_node *nodes,
                               size_t count, bool with_frames);
// As kp_symbolizer_names and kp_symbolizer_frames, by such a number.
struct kp_frame_names kp_symbolizer_names_at(const struct kp_symbolizer *symbolizer,
                                             uint32_t number);
const struct kp_named_frame *kp_symbolizer_frames_at(struct kp_symbolizer *symbolizer,
                                                     uint32_t number, size_t *count);

// Room for the latest grouping of a column of addresses, which ends with the store.
struct kp_groups *kp_symbolizer_latest_groups(struct kp_symbolizer *symbolizer);

// The innermost frame of a row of a stack column, or the address of one with locations.
// Its location is 0 if the row has none.
struct kp_stack_node kp_column_leaf(const struct kp_column *column, size_t row);

// The columns of kp_table_code_field and kp_table_stack_field, with their values; or NULL.
const struct kp_column *kp_table_code_column(const struct kp_table *table);
const struct kp_column *kp_table_stack_column(const struct kp_table *table);

// A column of stacks, each cut back to its innermost frame of a runtime; missing where it has none.
struct kp_column *kp_column_script_stacks(const struct kp_column *source);

// How many rows of such a column lie in no known function.
size_t kp_column_count_unnamed(const struct kp_column *column);

// Warns if that is a notable share, once for each module that is most to blame.
void kp_column_warn_unnamed(const struct kp_column *column);

// Whether a column of that name is derived from code addresses or stacks.
bool kp_is_derived_from_code(const char *name);

// As struct kp_dictionary_kind wants them.
const char *const *kp_derived_names(const struct kp_column *source);
struct kp_column *kp_derive_column(const struct kp_column *source, const char *name,
                                   const struct kp_column *codes);
bool kp_derive_jointly(struct kp_table *table, const char *name);
