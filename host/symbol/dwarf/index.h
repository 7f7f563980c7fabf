// The inside of a source index, for source.c and saved.c.
#pragma once

#include "base/workers.h"
#include "symbol/cache.h"
#include "symbol/dwarf/debug_files.h"
#include "symbol/dwarf/name_table.h"
#include "symbol/dwarf/unit_index.h"
#include "symbol/dwarf/view.h"

struct kp_unit {
    struct kp_unit_index index; // zeroed until an address falls in it
    Dwarf_Die root;             // zeroed until the DWARF is read
    Dwarf_Die entries_root;     // another than that for split DWARF
    bool is_split;
    struct kp_lines *discriminators; // NULL until asked for
};

// Turns a unit's number into its value in `unit_spans`, and back. Of several units that define one
// inline function, the linker kept the first one's.
static inline uint32_t kp_unit_rank(uint32_t number)
{
    return KP_NO_SPAN - 1 - number;
}

struct kp_source_index {
    const char *label;
    int root;
    bool with_variables;
    uint64_t code_start;

    struct kp_debug_files files; // until they are read
    uint64_t identity;           // theirs, when they were opened
    struct kp_image image, shared_image, package;
    // By a worker's slot. The first view is the one that units' entries belong to.
    struct kp_dwarf_view views[KP_MAX_THREADS];
    struct kp_string_pool paths[KP_MAX_THREADS];

    KP_VEC(struct kp_unit) units;
    struct kp_spans unit_spans;
    struct kp_name_table names;

    char *key; // in the cache; NULL if it has no place there
    struct kp_cache_entry saved;
    bool has_unsaved_units;
    struct kp_saving *saving; // the latest, or NULL
};
