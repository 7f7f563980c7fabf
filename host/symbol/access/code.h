// One function's instructions, in basic blocks, with what DWARF says at each of them.
#pragma once

#include "symbol/access/content.h"
#include "symbol/elf/instructions.h"
#include "symbol/module.h"
#include "symbol/types/variable.h"

#define KP_NO_STEP UINT32_MAX

// A register that holds a pointer, or a variable that is in memory.
struct kp_fact {
    uint32_t next; // from 1; 0 after the last
    uint16_t reg;
    const struct kp_home *home; // NULL unless it is in memory
    struct kp_content value;
};

struct kp_step {
    uint64_t vaddr;
    uint64_t destination;
    struct kp_effect effect;
    enum kp_flow flow;
    uint8_t size;
    bool is_target; // of a jump, or the entry point
    uint32_t jump;  // the step that it may go to, or KP_NO_STEP
    uint32_t facts; // the first, from 1
};

// Zeroed, it is empty.
struct kp_function_code {
    struct kp_module *module;
    struct kp_types *types;
    bool is_x86;
    struct kp_subprogram function;
    KP_VEC(struct kp_step) steps; // by address
    KP_VEC(struct kp_fact) facts;
    uint32_t entry;
};

// Reads the function around `vaddr` of a module that has types. After a failure `function` may
// still have its ranges.
bool kp_function_code_read(struct kp_function_code *code, struct kp_module *module, uint64_t vaddr);
void kp_function_code_free(struct kp_function_code *code);
