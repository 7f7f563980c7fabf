// Finds the entry of .eh_frame or .debug_frame that covers an address. With .eh_frame_hdr only that
// entry is read; otherwise the starts of all are, once.
#pragma once

#include "base/vec.h"
#include "symbol/cfi/encoding.h"
#include "symbol/module.h"

#define KP_CFI_MAX_CIE_BYTES 1024
#define KP_CFI_MAX_FDE_BYTES (1 << 20)

// What the entries of many functions have in common.
struct kp_cie {
    uint64_t code_factor;
    uint64_t data_factor;
    uint64_t return_register;
    unsigned encoding; // of addresses
    bool has_augmentation;
    bool signal;
    struct kp_scan instructions;
    uint64_t bias; // as kp_cfi_address takes it
};

// A function's entry.
struct kp_fde {
    uint64_t start;
    uint64_t size;
    struct kp_cie cie;
    struct kp_scan instructions;
    uint64_t bias; // as kp_cfi_address takes it
};

struct kp_cfi_table;

// Each gives an empty table if the module has no such section. It must outlive the result.
struct kp_cfi_table *kp_cfi_table_of_eh_frame(struct kp_module *module);
struct kp_cfi_table *kp_cfi_table_of_debug_frame(struct kp_module *module);
// Of a 64-bit .eh_frame that would lie at `vaddr`. Borrows the bytes.
struct kp_cfi_table *kp_cfi_table_of_bytes(struct kp_bytes eh_frame, uint64_t vaddr);
void kp_cfi_table_free(struct kp_cfi_table *table); // takes NULL

// Where the function starts, if such a table has just one; else `otherwise`.
uint64_t kp_cfi_table_sole_start(const struct kp_cfi_table *table, uint64_t otherwise);

// The instructions last until the next call.
bool kp_cfi_table_find(struct kp_cfi_table *table, uint64_t vaddr, struct kp_fde *fde);
