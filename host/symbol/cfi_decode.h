// Turns a row as libdw gives it into kp_cfi_rules.
#pragma once

#include "base/map.h"
#include "symbol/cfi_rules.h"

#include <elfutils/libdw.h>

// Holds each distinct set of rules once. Zeroed, it is empty.
struct kp_cfi_pool {
    struct kp_map by_hash;
};

// NULL if the row can't be used. Expressions stay libdw's, so the result needs the row's Dwarf_CFI
// as well as the pool. `machine` is the ELF file's.
const struct kp_cfi_rules *kp_cfi_decode(struct kp_cfi_pool *pool, Dwarf_Frame *frame,
                                         unsigned machine);

void kp_cfi_pool_free(struct kp_cfi_pool *pool);
