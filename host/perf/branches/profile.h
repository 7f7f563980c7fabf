// How often each instruction and each edge of a program ran, as far as sampled branches show.
//
// Between the target of one branch record and the source of the next, the CPU ran straight through.
// SPE samples branches one at a time, so there the run is from the target to the next branch
// instruction. The functions are decoded to find their instructions and basic blocks, and a run
// that the code does not allow, as when an interrupt came between two records, is left out.
#pragma once

#include "symbol/elf/instructions.h"
#include "symbol/elf/symtab.h"
#include "symbol/module.h"
#include "table/table.h"

// A symbol that claims more is damaged.
#define KP_LARGEST_FUNCTION (4u << 20)

struct kp_instruction_counts {
    uint64_t runs;
    uint64_t fall_throughs; // to the next instruction
    bool starts_block;
};

struct kp_profiled_function {
    struct kp_module *module;
    const struct kp_symbol *symbol;
    uint64_t offset; // of its start, in the module
    kp_instructions instructions;
    struct kp_instruction_counts *counts; // one for each
};

// Zeroed, it lies outside the functions of the profile.
struct kp_edge_end {
    struct kp_profiled_function *function;
    uint64_t vaddr;
};

struct kp_edge {
    struct kp_edge_end from;
    struct kp_edge_end to;
    uint64_t count;
    uint64_t mispredicted;
};

struct kp_profile_request {
    const char *directory; // with more binaries, for rows that were stored; may be NULL
    bool of_all_binaries;
    // Else the path or name of the one. NULL takes the program with the most branches.
    const char *binary;
};

// Zeroed, it is empty. It borrows from the table.
struct kp_branch_profile {
    KP_VEC(struct kp_profiled_function *) functions;
    KP_VEC(struct kp_edge) edges; // each has an end in one of those
    uint64_t without_code;        // branches whose source is in none
    struct kp_module *binary;     // NULL if it is of all
    struct kp_modules *files;
};

// Free the profile after a failure too.
bool kp_branch_profile_build(struct kp_branch_profile *profile, const struct kp_table *table,
                             const struct kp_profile_request *request, struct kp_error *err);
void kp_branch_profile_free(struct kp_branch_profile *profile);

// The index of the instruction that starts at `vaddr`, or the number of instructions.
size_t kp_profiled_function_find(const struct kp_profiled_function *function, uint64_t vaddr);
