// A symbolic machine, which runs only as much of an instruction as can move the stack pointer or
// save and restore a register. Its values are expressed in the registers that it started with.
//
// Capstone is no use here: it is optional, slow to load, and lacks many vector instructions, which
// are just what hand-written code without CFI is made of.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Registers go by their DWARF numbers. The other two are bases of values.
enum {
    KP_FLOW_REGISTERS = 32,
    KP_VALUE_CONSTANT = KP_FLOW_REGISTERS,
    KP_VALUE_UNKNOWN,
};

enum {
    KP_VALUE_MOST_LOADS = 2,
    KP_MACHINE_SLOTS = 32,
    KP_LONGEST_INSTRUCTION = 15,
};

// Take `base` and add the first offset. Then, `loads` times, load from there and add the next.
struct kp_value {
    uint16_t base;
    uint16_t loads;
    int32_t offsets[KP_VALUE_MOST_LOADS + 1];
};

#define KP_UNKNOWN_VALUE ((struct kp_value){.base = KP_VALUE_UNKNOWN})

struct kp_slot {
    struct kp_value address;
    struct kp_value value;
};

struct kp_isa;

struct kp_machine {
    const struct kp_isa *isa;
    struct kp_value registers[KP_FLOW_REGISTERS];
    struct kp_slot
        slots[KP_MACHINE_SLOTS]; // what it has stored on the stack, as far as there is room
    size_t slot_count;
};

enum kp_control {
    KP_CONTROL_NEXT,
    KP_CONTROL_SYSTEM_CALL,
    KP_CONTROL_CALL,
    KP_CONTROL_BRANCH, // a jump that may not be taken
    KP_CONTROL_JUMP,
    KP_CONTROL_RETURN, // or a tail call through the GOT
    KP_CONTROL_STOP,   // a trap, a jump to an unknown place, or no instruction
};

struct kp_executed {
    enum kp_control control;
    uint8_t size;
    bool is_direct;
    int64_t distance; // if it is direct: of its target, from its own start
};

// An instruction set, with its calling convention.
struct kp_isa {
    uint8_t sp;
    uint8_t fp;
    uint8_t return_register; // as CFI names it
    uint8_t pushed_by_call;  // in bytes; 0 with a link register
    uint32_t preserved;      // a bit for each register that a callee must restore
    // Runs the first instruction in KP_LONGEST_INSTRUCTION bytes. A call changes nothing.
    struct kp_executed (*execute)(struct kp_machine *machine, const uint8_t *code);
};

extern const struct kp_isa kp_isa_x86_64;
extern const struct kp_isa kp_isa_arm64;

static inline struct kp_value kp_value_initial(unsigned number)
{
    return (struct kp_value){.base = (uint16_t)number};
}

static inline bool kp_value_is_sum(struct kp_value value, unsigned base)
{
    return value.base == base && value.loads == 0;
}

// Unknown values are equal too.
bool kp_value_equals(struct kp_value a, struct kp_value b);
struct kp_value kp_value_add(struct kp_value value, int64_t addend);

void kp_machine_start(struct kp_machine *machine, const struct kp_isa *isa);
struct kp_value kp_machine_load(const struct kp_machine *machine, struct kp_value address);
void kp_machine_store(struct kp_machine *machine, struct kp_value address, struct kp_value value);

// Forgets the registers that a callee may change.
void kp_machine_call(struct kp_machine *machine);

// The size and the kind of an instruction, without its effects.
struct kp_executed kp_isa_decode(const struct kp_isa *isa, const uint8_t *code);

// The registers that its caller needs back: the preserved ones, and a link register.
uint32_t kp_isa_restored(const struct kp_isa *isa);
