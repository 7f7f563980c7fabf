// Inlined functions, files and lines from DWARF. A unit is indexed when an address first falls
// in it: libdw's own searches walk the unit anew for every address. The indexes of a large file are
// saved in the user's cache, and its DWARF is then read only for a unit that is not among them.
#pragma once

#include "symbol/dwarf/debug_files.h"
#include "symbol/names.h"
#include "symbol/types/variable.h"

struct kp_source_index;

// Takes over `files`, and reads nothing yet. `label` names the module in warnings and must outlive
// the index, as must `root`, in which .dwo files are opened. `with_variables` is for dwarf/types.h
// and kp_source_index_sites.
struct kp_source_index *kp_source_index_new(struct kp_debug_files files, const char *label,
                                            int root, bool with_variables);
// Saves it, if it has grown.
void kp_source_index_free(struct kp_source_index *index);

// These two may be called on a worker.

// Comes before all that follows, and may be repeated. False if the DWARF is unreadable.
bool kp_source_index_load(struct kp_source_index *index);
// Does on all cores most of what the frames at `vaddrs`, which ascend, will need.
void kp_source_index_prepare(struct kp_source_index *index, const uint64_t *vaddrs, size_t count);

// As kp_module_frames, but the outermost function has DWARF's name, and only if `names_outermost`.
size_t kp_source_index_frames(struct kp_source_index *index, uint64_t vaddr, bool names_outermost,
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

// The code of the function at `vaddr`, of which a compiler may have moved cold parts elsewhere.
// Returns how many ranges it stored.
size_t kp_source_index_parts(struct kp_source_index *index, uint64_t vaddr,
                             struct kp_code_range *parts, size_t capacity);
