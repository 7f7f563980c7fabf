// What the unwinder needs to know of an architecture: its registers, and enough of its machine
// code to check a return address and to get out of a function that has no CFI.
#pragma once

#include "base/macros.h"
#include "symbol/cfi/cfi.h"
#include "symbol/flow/machine.h"
#include "symbol/module.h"

enum kp_call_site {
    KP_CALL_NONE,
    KP_CALL_DIRECT,
    KP_CALL_INDIRECT,
    KP_CALL_GOEXIT, // none, but a goroutine starts as if called from here
    KP_CALL_UNSEEN, // the code can't be read
};

struct kp_unwind_arch {
    const struct kp_isa *isa;
    uint64_t register_mask;
    // The DWARF number of each of perf's registers in `register_mask`.
    uint8_t dwarf_numbers[KP_CFI_REGISTERS];
    uint8_t pc;
    uint8_t sp;
    uint8_t fp;

    // A call leaves the return address in a register, and the frame record (the saved frame
    // pointer, then the return address) may lie anywhere in the frame.
    bool has_link_register;
    // The widths, widest first and ended by 0, that an address may have under its signature.
    const uint8_t *address_bits;
    // How far past a breakpoint the program counter is, until the kernel has set it back.
    uint8_t breakpoint_advance;

    const struct kp_cfi_rules *at_entry;      // the function has done nothing yet
    const struct kp_cfi_rules *after_push;    // it has only pushed the frame pointer; may be NULL
    const struct kp_cfi_rules *frame_record;  // the frame pointer points at its record
    const struct kp_cfi_rules *signal_return; // the kernel's signal frame is on top

    // The call that ends at `offset`. A direct one sets `target`, an offset too.
    enum kp_call_site (*call_before)(struct kp_module *module, uint64_t offset, uint64_t *target);
    // Whether `offset` is in the code that a signal handler returns to, or just after it.
    bool (*is_signal_return)(struct kp_module *module, uint64_t offset);
    // Whether a call to `offset` only jumps on, as through a PLT entry.
    bool (*is_stub)(struct kp_module *module, uint64_t offset);
    // Whether an instruction among these points the frame pointer into the stack.
    bool (*sets_frame_pointer)(const uint8_t *code, size_t size);
    // Whether these are the registers of a thread that `clone` has just put on a stack of its own.
    // May be NULL.
    bool (*is_new_thread)(struct kp_module *module, uint64_t offset,
                          const struct kp_cfi_registers *registers);
    // The rules, if `offset` is in a PLT.
    const struct kp_cfi_rules *(*in_plt)(struct kp_module *module, uint64_t offset);
    // The rules, if the instructions at `offset` look like a prologue or a return.
    const struct kp_cfi_rules *(*recognise)(struct kp_module *module, uint64_t offset);
};

extern const struct kp_unwind_arch kp_unwind_x86_64;
extern const struct kp_unwind_arch kp_unwind_arm64;

// The rule that register `number` is saved at `from + at`.
#define KP_SAVED(number, from, at)                                         \
    {                                                                      \
        .target = (number), .base = (from), .stored = true, .offset = (at) \
    }

// The members of kp_cfi_rules that list these KP_SAVED rules.
#define KP_SAVES(...)                                   \
    .saved = (const struct kp_cfi_rule[]){__VA_ARGS__}, \
    .saved_count = sizeof((struct kp_cfi_rule[]){__VA_ARGS__}) / sizeof(struct kp_cfi_rule)
