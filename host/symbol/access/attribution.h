// The type and field of the data that an access touched: right, or unknown for a stated reason.
// A module keeps what is worked out, and owns the strings. For the loop thread only.
#pragma once

#include "symbol/module.h"
#include "symbol/types/types.h"

enum kp_untyped {
    KP_TYPED,
    KP_UNTYPED_NO_INSTRUCTION,
    KP_UNTYPED_NO_DWARF,
    KP_UNTYPED_NO_CODE,
    KP_UNTYPED_NO_ACCESS,
    KP_UNTYPED_REGISTER,
    KP_UNTYPED_VOID,
    KP_UNTYPED_FRAME,
    KP_UNTYPED_NO_FIELD,
    KP_UNTYPED_MISMATCH,
    KP_UNTYPED_REASONS,
};

// Such as "no debug information"; NULL for KP_TYPED.
const char *kp_untyped_reason(enum kp_untyped untyped);

struct kp_attribution {
    enum kp_untyped untyped;
    struct kp_module *module; // whose types have `type`; borrowed
    kp_type_id type;
    const char *type_name;
    const char *field; // NULL unless the type is a struct, class or union
    int64_t offset;    // -1 if it depends on an index
    uint32_t alignment;
    uint8_t size;   // of the access; 0 if unknown
    bool is_record; // or else a scalar
    bool is_call;   // the instruction also writes to the stack
};

// These give what lasts as long as the module, and never NULL.

// What the instruction at a file offset touches.
const struct kp_attribution *kp_attribute_instruction(struct kp_module *module, uint64_t offset);

// The part of a global variable at a file offset.
const struct kp_attribution *kp_attribute_global(struct kp_module *module, uint64_t offset,
                                                 uint8_t size);

// The part at `within` of `bytes` that were allocated by the call which returns to a file offset.
const struct kp_attribution *kp_attribute_allocation(struct kp_module *module, uint64_t offset,
                                                     uint64_t bytes, uint64_t within, uint8_t size);
