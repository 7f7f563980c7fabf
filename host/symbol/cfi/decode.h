// Turns a row as the instructions give it into kp_cfi_rules.
#pragma once

#include "base/map.h"
#include "symbol/cfi/program.h"

// Holds each distinct expression and set of rules once. Zeroed, it is empty.
struct kp_cfi_pool {
    struct kp_map by_hash;
};

// Rules that are being put together.
struct kp_cfi_draft {
    struct kp_cfi_rules rules;
    struct kp_cfi_rule saved[KP_CFI_REGISTERS];
};

// Starts afresh, with a CFA of `base + offset`.
void kp_cfi_draft_begin(struct kp_cfi_draft *draft, unsigned return_register, unsigned base,
                        int32_t offset);
// Adds the rule that a register, which has none yet, is stored at `base + offset`.
struct kp_cfi_rule *kp_cfi_draft_save(struct kp_cfi_draft *draft, unsigned number, unsigned base,
                                      int32_t offset);
// The pool owns the result.
const struct kp_cfi_rules *kp_cfi_intern(struct kp_cfi_pool *pool, struct kp_cfi_draft *draft);

// False if the row can't be used. The pool gets its expressions. `machine` is the ELF file's.
bool kp_cfi_decode(struct kp_cfi_pool *pool, const struct kp_cie *cie, const struct kp_cfi_row *row,
                   unsigned machine, struct kp_cfi_draft *draft);

void kp_cfi_pool_free(struct kp_cfi_pool *pool);
