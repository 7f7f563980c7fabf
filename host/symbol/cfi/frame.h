// The frame address that DWARF's locations of variables count from.
#pragma once

#include "symbol/cfi/cfi.h"

// The rule for the CFA at a file offset, if that is a register plus an offset; else NULL.
static inline const struct kp_cfi_rule *kp_cfi_plain_cfa(struct kp_module *module, uint64_t offset)
{
    struct kp_cfi *cfi = kp_cfi_of(module);
    const struct kp_cfi_rules *rules = cfi ? kp_cfi_find(cfi, offset) : NULL;
    return rules && !rules->cfa.ops && !rules->cfa.stored ? &rules->cfa : NULL;
}
