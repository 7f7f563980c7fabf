// The lines and inlined calls of one unit, in one block of bytes without pointers, which is also
// how the cache holds them. No look-up trusts a number in it. Zeroed, it is empty.
#pragma once

#include "symbol/dwarf/lines.h"
#include "symbol/dwarf/name_table.h"
#include "symbol/source_file.h"

// A function, or one place where a function was inlined.
struct kp_unit_scope {
    uint32_t place;     // of its entry, in bytes after the unit's first
    uint32_t caller;    // an earlier scope; KP_NO_SPAN unless inlined
    uint32_t function;  // one of the unit's names, or KP_NO_NAME
    uint32_t call_file; // one of the unit's files, or KP_NO_NAME
    uint32_t call_line;
};

struct kp_unit_file {
    uint32_t name;
    uint32_t has_md5;
    uint8_t md5[KP_MD5_BYTES];
};

// What goes into an index.
struct kp_unit_draft {
    KP_VEC(struct kp_line_row) rows; // in order; each holds up to the next
    struct kp_spans spans;           // sealed; they give the innermost scope
    KP_VEC(struct kp_unit_scope) scopes;
    KP_VEC(struct kp_unit_file) files;
};

struct kp_unit_index {
    struct kp_bytes bytes;
    bool owns_bytes;
    // The bytes start with these, and go on with the arrays.
    struct {
        uint64_t rows, spans, scopes, files, names;
    } counts;
    const struct kp_line_row *rows;
    struct kp_span *spans;
    const struct kp_unit_scope *scopes;
    const struct kp_unit_file *files;
    uint32_t *names; // their numbers in the module's table
};

// Frees the draft. The caller is left to set `names`.
void kp_unit_index_pack(struct kp_unit_index *unit, struct kp_unit_draft *draft, size_t names);
// Borrows `bytes`, which lie at a multiple of 8. False if their size does not fit their counts.
bool kp_unit_index_open(struct kp_unit_index *unit, struct kp_bytes bytes);
void kp_unit_index_free(struct kp_unit_index *unit);

// These give NULL if there is none.
const struct kp_line_row *kp_unit_row_at(const struct kp_unit_index *unit, uint64_t vaddr);
const struct kp_unit_scope *kp_unit_scope_at(const struct kp_unit_index *unit, uint64_t vaddr);

static inline const struct kp_unit_scope *kp_unit_caller(const struct kp_unit_index *unit,
                                                         const struct kp_unit_scope *scope)
{
    return scope->caller < (size_t)(scope - unit->scopes) ? &unit->scopes[scope->caller] : NULL;
}

static inline const struct kp_unit_file *kp_unit_file(const struct kp_unit_index *unit,
                                                      uint32_t number)
{
    return number < unit->counts.files ? &unit->files[number] : NULL;
}

// The number in the module's table of one of the unit's names, or KP_NO_NAME.
static inline uint32_t kp_unit_name(const struct kp_unit_index *unit, uint32_t number)
{
    return number < unit->counts.names ? unit->names[number] : KP_NO_NAME;
}
