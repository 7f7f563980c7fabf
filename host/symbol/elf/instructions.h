// Decodes machine code of x86-64 and arm64, on either. For the loop thread only.
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "symbol/elf/effect.h"

#include <stdint.h>

enum kp_flow {
    KP_FLOW_NEXT,
    KP_FLOW_CALL,
    KP_FLOW_RETURN,
    KP_FLOW_JUMP,
    KP_FLOW_BRANCH, // a jump that may not be taken
    // Not understood, and given as one byte. Those after it may be read from the wrong places.
    KP_FLOW_UNKNOWN,
};

struct kp_instruction {
    uint64_t address;
    uint64_t destination; // of a call, jump or branch; 0 if it is in a register or in memory
    enum kp_flow flow;
    uint8_t size;
    char text[96]; // such as "mov eax, dword ptr [rdi]"; bytes, if only its size is known
};

typedef KP_VEC(struct kp_instruction) kp_instructions;

// Appends the instructions of `size` bytes that lie at `address`. `machine` is an EM_ value.
// Fails for another machine, and if Capstone is not installed.
bool kp_instructions_decode(kp_instructions *into, unsigned machine, const void *code, size_t size,
                            uint64_t address, struct kp_error *err);

typedef KP_VEC(struct kp_effect) kp_effects;

// The same, and appends each instruction's effect too.
bool kp_instructions_decode_effects(kp_instructions *into, kp_effects *effects, unsigned machine,
                                    const void *code, size_t size, uint64_t address,
                                    struct kp_error *err);
