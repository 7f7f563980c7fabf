// Rules from other sources than a file's CFI: Go's own table, a jitdump's unwinding records, and
// the instructions themselves. Each is worked out once. For the loop thread only.
//
// `is_return` says that a call ends at `offset`. The rules last as long as the module, and are NULL
// where the source does not tell.
#pragma once

#include "symbol/cfi/rules.h"
#include "symbol/flow/machine.h"
#include "symbol/module.h"

const struct kp_cfi_rules *kp_derive_from_go(struct kp_module *module, const struct kp_isa *isa,
                                             uint64_t offset, bool is_return);

// For the module of an ELF file.
const struct kp_cfi_rules *kp_derive_from_code(struct kp_module *module, const struct kp_isa *isa,
                                               uint64_t offset, bool is_return);

// These two are for the module of a JIT.
const struct kp_cfi_rules *kp_derive_from_jitdump(struct kp_module *module,
                                                  const struct kp_isa *isa, uint64_t offset,
                                                  bool is_return);

// For code that a jitdump has yet to tell of, as when CPython buffers it until its exit. It is read
// from the process now, and may have changed since the sample: the result is only a guess.
const struct kp_cfi_rules *kp_derive_from_memory(struct kp_module *module, const struct kp_isa *isa,
                                                 uint64_t offset, bool is_return);
