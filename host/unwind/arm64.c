#include "symbol/object/object.h"
#include "unwind/arch.h"

enum {
    FP = 29,
    LR,
    SP,
    PC
};

#define BTI_C 0xd503245f
#define RET 0xd65f03c0
#define AUTIASP 0xd50323bf
#define AUTIBSP 0xd50323ff
#define PACIASP 0xd503233f
#define PACIBSP 0xd503237f
#define PUSH_X16_LR 0xa9bf7bf0
#define BR_X17 0xd61f0220
#define MOV_X8_SIGRETURN 0xd2801168
#define SVC 0xd4000001

static const struct kp_cfi_rules at_entry = {.cfa = {.base = SP}, .return_register = LR};

static const struct kp_cfi_rules in_plt_header = {.cfa = {.base = SP, .offset = 16},
                                                  .return_register = LR};

static const struct kp_cfi_rules frame_record = {
    .cfa = {.base = FP, .offset = 16},
    .return_register = LR,
    KP_SAVES(KP_SAVED(FP, KP_CFI_CFA, -16), KP_SAVED(LR, KP_CFI_CFA, -8)),
};

// The stack pointer points at a siginfo_t and a ucontext_t, which has x0 to x30, sp and pc in
// order.
#define IN_CONTEXT(number) KP_SAVED(number, SP, 128 + 184 + 8 * (number))

static const struct kp_cfi_rules signal_return = {
    .cfa = IN_CONTEXT(SP),
    .return_register = PC,
    .signal = true,
    KP_SAVES(IN_CONTEXT(0), IN_CONTEXT(1), IN_CONTEXT(2), IN_CONTEXT(3), IN_CONTEXT(4),
             IN_CONTEXT(5), IN_CONTEXT(6), IN_CONTEXT(7), IN_CONTEXT(8), IN_CONTEXT(9),
             IN_CONTEXT(10), IN_CONTEXT(11), IN_CONTEXT(12), IN_CONTEXT(13), IN_CONTEXT(14),
             IN_CONTEXT(15), IN_CONTEXT(16), IN_CONTEXT(17), IN_CONTEXT(18), IN_CONTEXT(19),
             IN_CONTEXT(20), IN_CONTEXT(21), IN_CONTEXT(22), IN_CONTEXT(23), IN_CONTEXT(24),
             IN_CONTEXT(25), IN_CONTEXT(26), IN_CONTEXT(27), IN_CONTEXT(28), IN_CONTEXT(FP),
             IN_CONTEXT(LR), IN_CONTEXT(PC)),
};

// 0, which is no instruction, outside the code.
static uint32_t instruction_at(struct kp_module *module, uint64_t offset)
{
    uint32_t instruction;
    return kp_module_read(module, offset, &instruction, sizeof(instruction)) ? instruction : 0;
}

static bool is_bl(uint32_t instruction)
{
    return (instruction & 0xfc000000) == 0x94000000;
}

static enum kp_call_site call_before(struct kp_module *module, uint64_t offset, uint64_t *target)
{
    uint32_t instruction;
    if (offset % sizeof(instruction))
        return KP_CALL_NONE;
    if (!kp_module_read(module, offset - 4, &instruction, sizeof(instruction)))
        return KP_CALL_UNSEEN;
    if (is_bl(instruction)) {
        *target = offset - 4 + (uint64_t)((int64_t)((int32_t)(instruction << 6) >> 6) * 4);
        return KP_CALL_DIRECT;
    }
    // BLR, and BLRAA with its kin.
    if ((instruction & 0xfffffc1f) == 0xd63f0000 || (instruction & 0xfefff800) == 0xd63f0800)
        return KP_CALL_INDIRECT;
    // runtime.goexit is `mov x0, x0` and a call.
    if (instruction == 0xaa0003e0 && is_bl(instruction_at(module, offset)))
        return KP_CALL_GOEXIT;
    return KP_CALL_NONE;
}

static bool is_signal_return(struct kp_module *module, uint64_t offset)
{
    for (uint64_t back = 0; back <= 8; back += 4)
        if (instruction_at(module, offset - back) == MOV_X8_SIGRETURN &&
            instruction_at(module, offset - back + 4) == SVC)
            return true;
    return false;
}

static bool is_adrp_x16(uint32_t instruction)
{
    return (instruction & 0x9f00001f) == 0x90000010;
}

static bool is_stub(struct kp_module *module, uint64_t offset)
{
    offset += instruction_at(module, offset) == BTI_C ? 4 : 0;
    uint32_t instruction = instruction_at(module, offset);
    return is_adrp_x16(instruction) || (instruction & 0xfc000000) == 0x14000000;
}

static bool sets_frame_pointer(const uint8_t *code, size_t size)
{
    uint32_t instruction;
    for (size_t at = 0; at + sizeof(instruction) <= size; at += sizeof(instruction)) {
        memcpy(&instruction, code + at, sizeof(instruction));
        // ADD or SUB of a constant to sp, into x29; `mov x29, sp` adds 0.
        if ((instruction & 0xbf8003ff) == 0x910003fd)
            return true;
    }
    return false;
}

static const struct kp_cfi_rules *recognise(struct kp_module *module, uint64_t offset)
{
    uint32_t instruction = instruction_at(module, offset);
    if (instruction == RET || instruction == AUTIASP || instruction == AUTIBSP ||
        instruction == PACIASP || instruction == PACIBSP || instruction == BTI_C ||
        instruction == PUSH_X16_LR)
        return &at_entry;
    return NULL;
}

static const struct kp_cfi_rules *in_plt(struct kp_module *module, uint64_t offset)
{
    // A PLT entry: adrp x16; ldr x17; add x16; br x17. The PLT's header pushes a pair first.
    for (uint64_t back = 0; back <= 12; back += 4)
        if (is_adrp_x16(instruction_at(module, offset - back)) &&
            instruction_at(module, offset - back + 12) == BR_X17)
            return instruction_at(module, offset - back - 4) == PUSH_X16_LR ? &in_plt_header
                                                                            : &at_entry;
    return NULL;
}

// The child gets 0 from clone or clone3, whose second argument is not 0 if it has a stack of its
// own. The C library then tests for 0; after vfork, whose child has its parent's callers, for an
// error.
static bool is_new_thread(struct kp_module *module, uint64_t offset,
                          const struct kp_cfi_registers *registers)
{
    const uint32_t cmp_x0_0 = 0xf100001f, cbz_x0 = 0xb4000000;
    const uint64_t clone = 220, clone3 = 435;
    const uint64_t *x = registers->values;
    if (!kp_cfi_knows(registers, 0) || x[0] != 0 || x[1] == 0 || (x[8] != clone && x[8] != clone3))
        return false;
    offset -= instruction_at(module, offset - 4) == cmp_x0_0 ? 4 : 0;
    uint32_t test = instruction_at(module, offset);
    return instruction_at(module, offset - 4) == SVC &&
           (test == cmp_x0_0 || (test & 0xff00001f) == cbz_x0);
}

const struct kp_unwind_arch kp_unwind_arm64 = {
    .isa = &kp_isa_arm64,
    .register_mask = 0x1ffffffff,
    .dwarf_numbers = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
                      17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP, LR, SP, PC},
    .pc = PC,
    .sp = SP,
    .fp = FP,
    .has_link_register = true,
    // The sizes of address space that Linux can be built with. A recording does not say which.
    .address_bits = (const uint8_t[]){52, 48, 47, 42, 39, 36, 0},
    .at_entry = &at_entry,
    .frame_record = &frame_record,
    .signal_return = &signal_return,
    .call_before = call_before,
    .is_signal_return = is_signal_return,
    .is_stub = is_stub,
    .sets_frame_pointer = sets_frame_pointer,
    .is_new_thread = is_new_thread,
    .in_plt = in_plt,
    .recognise = recognise,
};
