// How to recover a caller's registers at one instruction, and doing so on a copy of the stack.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Registers go by their DWARF numbers. These cover the general ones and the program counter.
#define KP_CFI_REGISTERS 33

// As a rule's base: the canonical frame address, which is the caller's stack pointer.
#define KP_CFI_CFA KP_CFI_REGISTERS

// As a rule's base: a register that is never known, so that the rule's target is lost.
#define KP_CFI_LOST (KP_CFI_CFA + 1)

// How far below the stack pointer x86-64 code may keep data. No stack dump of perf's has that.
#define KP_RED_ZONE_BYTES 128

// The value of `base + offset` or of an expression, or what is stored at that address.
struct kp_cfi_rule {
    uint8_t target; // a register, or KP_CFI_CFA
    uint8_t base;
    bool stored;
    uint8_t ops_size;
    int32_t offset;
    const uint8_t *ops; // the expression in DWARF's bytes, or NULL
};

// A register without a rule keeps its value.
struct kp_cfi_rules {
    struct kp_cfi_rule cfa;
    const struct kp_cfi_rule *saved;
    int32_t cfa_addend; // added to a CFA that is stored
    uint8_t saved_count;
    uint8_t return_register;
    bool outermost;      // there is no caller
    bool signal;         // the "caller" was interrupted, and made no call
    bool switches_stack; // the caller's frame may be on another stack, above this one or below
    bool keeps_record; // the frame pointer points at its record, whatever the CFA is measured from
    bool inferred;     // from the instructions, which can mislead
};

struct kp_cfi_registers {
    uint64_t values[KP_CFI_REGISTERS + 1];
    uint64_t known; // a bit for each value
};

// The memory from the sampled stack pointer up.
struct kp_cfi_stack {
    uint64_t start;
    const uint8_t *bytes;
    size_t size;
};

enum kp_cfi_outcome {
    KP_CFI_OK,
    KP_CFI_OFF_STACK, // needs memory that was not copied
    KP_CFI_UNKNOWN,   // needs a register that was lost, or makes no sense
    KP_CFI_OUTERMOST, // there turns out to be no caller; only a cursor tells this
};

static inline bool kp_cfi_knows(const struct kp_cfi_registers *registers, unsigned number)
{
    return registers->known >> number & 1;
}

static inline void kp_cfi_set(struct kp_cfi_registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

static inline void kp_cfi_forget(struct kp_cfi_registers *registers, unsigned number)
{
    registers->known &= ~(UINT64_C(1) << number);
}

static inline bool kp_cfi_load(const struct kp_cfi_stack *stack, uint64_t address, uint64_t *value)
{
    if (stack->size < sizeof(*value) || address - stack->start > stack->size - sizeof(*value))
        return false;
    memcpy(value, stack->bytes + (address - stack->start), sizeof(*value));
    return true;
}

// Replaces `registers` with the caller's, whose stack pointer is register `sp`. It fails, and
// changes no register, if the return address can't be had; any other value just becomes unknown.
enum kp_cfi_outcome kp_cfi_step(const struct kp_cfi_rules *rules, unsigned sp,
                                const struct kp_cfi_stack *stack,
                                struct kp_cfi_registers *registers);

// Runs the expression of `rule`, for a bounded number of operations.
enum kp_cfi_outcome kp_cfi_evaluate(const struct kp_cfi_rule *rule,
                                    const struct kp_cfi_stack *stack,
                                    const struct kp_cfi_registers *registers, uint64_t *value);
