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
    enum kp_cfi_kind kind;
    bool stored;
    uint8_t base; // above KP_CFI_CFA for a register that is not followed
    union {
        uint64_t offset;
        uint64_t size; // of the expression
    };
    const uint8_t *expression;
};

// The cell after those of the registers is that of the canonical frame address.
struct kp_cfi_row {
    struct kp_cfi_cell cells[KP_CFI_CFA + 1];
};

// Gives the row at `vaddr`, and the address at which it ends. False if the entry is damaged.
bool kp_cfi_run(const struct kp_fde *fde, uint64_t vaddr, struct kp_cfi_row *row, uint64_t *end);
