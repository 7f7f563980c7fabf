// Inlined functions, files and lines from DWARF. A unit is indexed when an address first falls
// in it: libdw's own searches walk the unit anew for every address.
#pragma once

#include "symbol/elf/binary.h"
#include "symbol/names.h"

struct kp_source_index;

// Copies what it needs of `debug` and of dwz's `shared` file, which may be NULL. `label` names
// the module in warnings and must outlive the index, as must `root`, in which .dwo files are
// opened. `with_variables` also copies what dwarf/types.h needs. NULL if the DWARF is unreadable.
struct kp_source_index *kp_source_index_new(const struct kp_binary *debug,
                                            const struct kp_binary *shared, const char *label,
                                            int root, bool with_variables);
void kp_source_index_free(struct kp_source_index *index);

// Copies what it needs of a .dwp file. Call it at most once, before any address is looked up.
void kp_source_index_add_package(struct kp_source_index *index, const struct kp_binary *file);

// As kp_module_frames, but with DWARF's name for the outermost function.
size_t kp_source_index_frames(struct kp_source_index *index, uint64_t vaddr,
                              struct kp_source_frame frames[KP_MAX_INLINE_FRAMES]);

// A frame as a compiler's sample profile knows it.
struct kp_source_site {
    const char *symbol;
    uint32_t function_line; // where that is declared
    uint32_t line;
    uint32_t discriminator;
};

// From the innermost inlined function outwards. Returns how many: 0 outside any named function.
size_t kp_source_index_sites(struct kp_source_index *index, uint64_t vaddr,
                             struct kp_source_site sites[KP_MAX_INLINE_FRAMES]);
