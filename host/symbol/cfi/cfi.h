// A module's call frame information: .eh_frame, then .debug_frame. For the loop thread only.
//
// A row is decoded when an address in it is first asked for, so a huge table costs only what is
// used of it. Rows are kept sorted, and share their rules.
#pragma once

#include "base/map.h"
#include "symbol/cfi/rules.h"
#include "symbol/module.h"

struct kp_cfi;

// The module owns it. NULL if the module has no ELF file.
struct kp_cfi *kp_cfi_of(struct kp_module *module);

// The rules at a file offset, which last as long as the module. NULL if there are none, or if they
// are damaged.
const struct kp_cfi_rules *kp_cfi_find(struct kp_cfi *cfi, uint64_t offset);

// Gives the rules of each row between two offsets of one function, in turn, and keeps none. They
// are NULL where they are damaged. `visit` may not use `cfi`. False if it has given none.
typedef void kp_cfi_visitor(void *context, const struct kp_cfi_rules *rules, uint64_t start,
                            uint64_t end);
bool kp_cfi_visit(struct kp_cfi *cfi, uint64_t start, uint64_t end, kp_cfi_visitor *visit,
                  void *context);

// The file offset at which the function around `offset` starts, even in a stripped file. False
// where .eh_frame does not cover it.
bool kp_cfi_function_start(struct kp_module *module, uint64_t offset, uint64_t *start);

// The file offsets at which the function around `offset` starts and ends, where it has rules.
bool kp_cfi_function(struct kp_cfi *cfi, uint64_t offset, uint64_t *start, uint64_t *end);

// Whether `offset` is in the few instructions at the ELF entry point.
bool kp_cfi_is_entry(const struct kp_cfi *cfi, uint64_t offset);

// Where the unwinder notes the offsets that it has found to follow a call, with their rules.
struct kp_map *kp_cfi_returns(struct kp_cfi *cfi);

// Where the teacher notes the key under which the kernel's walker knows the file; 0 at first.
uint64_t *kp_cfi_file_key(struct kp_cfi *cfi);
