// Turns a row as the instructions give it into kp_cfi_rules.
#pragma once

#include "base/map.h"
#include "symbol/cfi/program.h"

// Holds each distinct expression and set of rules once. Zeroed, it is empty.
struct kp_cfi_pool {
    struct kp_map by_hash;
};

// NULL if the row can't be used. The pool owns the result. `machine` is the ELF file's.
const struct kp_cfi_rules *kp_cfi_decode(struct kp_cfi_pool *pool, const struct kp_cie *cie,
                                         const struct kp_cfi_row *row, unsigned machine);

void kp_cfi_pool_free(struct kp_cfi_pool *pool);
