// Makes a unit's index from its DWARF, on any thread.
#pragma once

#include "symbol/dwarf/unit_index.h"
#include "symbol/dwarf/view.h"

// One thread's.
struct kp_unit_reader {
    const struct kp_dwarf_view *view;
    const struct kp_image *image;
    uint64_t code_start;          // what lies below it was dropped by the linker
    struct kp_string_pool *paths; // keeps those of files
};

// `entries_root` is `root`, or the split unit that it stands for. The empty `names` get the unit's,
// whose numbers the caller must then set in it.
void kp_unit_read(struct kp_unit_index *unit, kp_found_names *names,
                  const struct kp_unit_reader *reader, Dwarf_Die root, Dwarf_Die entries_root);

// Where it was compiled, or NULL.
const char *kp_unit_directory(Dwarf_Die *root);

void kp_unit_read_lines(struct kp_lines *lines, const struct kp_image *image, Dwarf_Die *root,
                        uint64_t code_start);

// Adds the ranges of `entry` from `code_start` on. Returns whether it has any.
bool kp_spans_add_entry(struct kp_spans *spans, Dwarf_Die *entry, uint64_t code_start,
                        uint32_t value);
