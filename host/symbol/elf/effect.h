// What an instruction does to the general registers, and which memory it touches: just enough to
// follow pointers through a function. Whatever is not described is listed as clobbered.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Registers go by their DWARF numbers.
enum {
    KP_REGISTER_LOADED = 32, // stands for the word that an instruction reads and then computes with
    KP_REGISTERS,
    KP_REGISTER_NONE = KP_REGISTERS, // counts as 0 in a sum, and as 1 as a factor
    KP_REGISTER_UNKNOWN,
};

// base + index * scale * factor + constant
struct kp_sum {
    uint8_t base, index, factor;
    int64_t scale, constant;
};

#define KP_SUM_OF(base, constant) \
    ((struct kp_sum){(uint8_t)(base), KP_REGISTER_NONE, KP_REGISTER_NONE, 0, (int64_t)(constant)})

// All of it is worked out from the registers as they were before the instruction.
struct kp_effect {
    struct kp_sum address;
    struct kp_sum sum;
    uint64_t clobbered; // a bit for each register
    uint8_t loaded[2];  // get the 64-bit words from `address` on
    uint8_t target;     // gets `sum`
    uint8_t size;       // of the access, or of each register of a pair; 0 if unknown
    bool has_address;
    bool is_narrow;    // the sum is of 32 bits
    bool is_selection; // `target` gets either the sum's base or its index
    bool is_padding;
    bool is_system_call;
};

#define KP_NO_EFFECT \
    ((struct kp_effect){.loaded = {KP_REGISTER_NONE, KP_REGISTER_NONE}, .target = KP_REGISTER_NONE})

// From the bits, since Capstone 4 lacks the atomics of Armv8.1, which contended lines are full of.
struct kp_effect kp_effect_of_arm64(uint32_t word, uint64_t address);

struct cs_insn;

// `decoded` has its details, and `written` is what cs_regs_access says of it.
struct kp_effect kp_effect_of_x86(const struct cs_insn *decoded, const uint16_t *written,
                                  uint8_t written_count);
