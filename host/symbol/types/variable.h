// Where a function's variables and parameters are, as its code runs.
#pragma once

#include "symbol/types/types.h"

// As a home's register: the canonical frame address. Others go by their DWARF numbers.
#define KP_HOME_CFA UINT16_MAX

enum kp_home_kind {
    KP_HOME_NONE,     // optimised out, or given by an expression that is not one of these
    KP_HOME_REGISTER, // its value is `reg + offset`
    KP_HOME_MEMORY,   // it is stored at `reg + offset`
    KP_HOME_STATIC,   // it is stored at the ELF virtual address `offset`
    KP_HOME_CONSTANT, // its value is `offset`
};

// Where a variable, or a piece of it, is while the program counter lies from `start` up to `end`.
struct kp_home {
    uint64_t start, end;
    int64_t offset;
    uint32_t variable;     // its place in `variables`
    uint32_t piece_offset; // within the variable
    uint32_t piece_size;   // 0 if this is the whole of it
    uint16_t reg;
    enum kp_home_kind kind;
};

struct kp_variable {
    const char *name; // may be empty
    kp_type_id type;
    uint32_t scope; // its place in `scopes`
    bool is_parameter;
};

struct kp_code_range {
    uint64_t start, end;
};

// A function, a block, or an inlined call. It comes after the scopes around it.
struct kp_lexical_scope {
    uint32_t first_range, range_count;
    uint32_t inlined_depth; // how many inlined calls it is or lies in
    const char *function;   // the innermost one's name
};

// The strings belong to the types. Zeroed, it is empty.
struct kp_subprogram {
    uint64_t entry;
    kp_type_id result;
    KP_VEC(struct kp_code_range) ranges;
    KP_VEC(struct kp_lexical_scope) scopes; // the first is the function itself
    KP_VEC(struct kp_variable) variables;
    KP_VEC(struct kp_home) homes;
};

static inline void kp_subprogram_free(struct kp_subprogram *function)
{
    KP_VEC_FREE(&function->ranges);
    KP_VEC_FREE(&function->scopes);
    KP_VEC_FREE(&function->variables);
    KP_VEC_FREE(&function->homes);
}

static inline bool kp_lexical_scope_holds(const struct kp_subprogram *function,
                                          const struct kp_lexical_scope *scope, uint64_t vaddr)
{
    for (uint32_t i = 0; i < scope->range_count; i++) {
        struct kp_code_range range = function->ranges.items[scope->first_range + i];
        if (vaddr >= range.start && vaddr < range.end)
            return true;
    }
    return false;
}

// A variable with a fixed address.
struct kp_global {
    uint64_t vaddr;
    const char *name;
    kp_type_id type;
};
