// Runs the instructions of call frame information, in constant memory. libdw would allocate room
// for as many registers as an instruction names, so that a few bytes could take gigabytes.
#pragma once

#include "symbol/cfi/rules.h"
#include "symbol/cfi/table.h"

// Of DW_CFA_remember_state.
#define KP_CFI_MAX_REMEMBERED 16

enum kp_cfi_kind {
    KP_CFI_UNCHANGED,
    KP_CFI_UNDEFINED,
    KP_CFI_SUM,
    KP_CFI_EXPRESSION,
};

// A kp_cfi_rule as the instructions give it.
struct kp_cfi_cell {
    uint8_t kind; // enum kp_cfi_kind
    bool stored;
    uint8_t base;  // above KP_CFI_CFA for a register that is not followed
    uint32_t size; // of the expression
    union {
        uint64_t offset;
        const uint8_t *expression;
    };
};

// The cell after those of the registers is that of the canonical frame address.
struct kp_cfi_row {
    struct kp_cfi_cell cells[KP_CFI_CFA + 1];
};

// An entry's instructions, as they run. Only `row` is for others to read.
struct kp_cfi_program {
    struct kp_cfi_row row;
    const struct kp_cie *cie;
    struct kp_scan code;
    uint64_t bias;  // as kp_cfi_address takes it
    uint64_t vaddr; // from which the row holds
    uint64_t end;   // of the function
    struct kp_cfi_row initial;
    struct kp_cfi_row remembered[KP_CFI_MAX_REMEMBERED];
    size_t depth;
};

// These are false if the entry is damaged. It must outlast the program.
bool kp_cfi_begin(struct kp_cfi_program *program, const struct kp_fde *fde);
// Runs on to the row at `vaddr`, and gives the address at which that ends.
bool kp_cfi_advance(struct kp_cfi_program *program, uint64_t vaddr, uint64_t *end);
