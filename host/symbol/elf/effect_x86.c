#include "base/macros.h"
#include "symbol/elf/effect.h"

#include <capstone/capstone.h>
#include <string.h>

enum {
    RAX = 0,
    RCX = 2,
    RSP = 7,
    R11 = 11
};

#define OLD(name, low, high)                                                            \
    {                                                                                   \
        X86_REG_R##name, X86_REG_E##name, X86_REG_##name, X86_REG_##low, X86_REG_##high \
    }
#define NEW(n)                                                                           \
    {                                                                                    \
        X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B, X86_REG_R##n##B \
    }

// The parts of each register, in DWARF's order.
static const x86_reg PARTS[][5] = {
    OLD(AX, AL, AH),   OLD(DX, DL, DH),   OLD(CX, CL, CH),   OLD(BX, BL, BH), OLD(SI, SIL, SIL),
    OLD(DI, DIL, DIL), OLD(BP, BPL, BPL), OLD(SP, SPL, SPL), NEW(8),          NEW(9),
    NEW(10),           NEW(11),           NEW(12),           NEW(13),         NEW(14),
    NEW(15),
};

static uint8_t number_of(unsigned reg)
{
    for (size_t number = 0; number < KP_COUNT(PARTS); number++) {
        for (size_t part = 0; part < KP_COUNT(PARTS[0]); part++) {
            if (PARTS[number][part] == reg)
                return (uint8_t)number;
        }
    }
    return reg == X86_REG_INVALID ? KP_REGISTER_NONE : KP_REGISTER_UNKNOWN;
}

static struct kp_sum address_of(const cs_insn *decoded, const x86_op_mem *memory)
{
    if (memory->segment == X86_REG_FS || memory->segment == X86_REG_GS)
        return KP_SUM_OF(KP_REGISTER_UNKNOWN, 0);
    if (memory->base == X86_REG_RIP)
        return KP_SUM_OF(KP_REGISTER_NONE,
                         decoded->address + decoded->size + (uint64_t)memory->disp);
    return (struct kp_sum){number_of(memory->base), number_of(memory->index), KP_REGISTER_NONE,
                           memory->scale, memory->disp};
}

static uint8_t source_of(const cs_x86_op *operand)
{
    return operand->type == X86_OP_REG   ? number_of(operand->reg)
           : operand->type == X86_OP_IMM ? KP_REGISTER_NONE
           : operand->size == 8          ? KP_REGISTER_LOADED
                                         : KP_REGISTER_UNKNOWN;
}

// What the first operand, the register `target`, becomes. False if that is no sum.
static bool describe_sum(struct kp_effect *effect, const cs_insn *decoded, uint8_t target)
{
    const cs_x86 *x86 = &decoded->detail->x86;
    const cs_x86_op *last = &x86->operands[x86->op_count - 1];
    bool has_constant = last->type == X86_OP_IMM;
    uint64_t constant = has_constant ? (uint64_t)last->imm : 0;
    uint8_t source = source_of(&x86->operands[x86->op_count > 1]);
    struct kp_sum *sum = &effect->sum;
    *sum = (struct kp_sum){target, source, KP_REGISTER_NONE, 1, (int64_t)constant};
    switch (decoded->id) {
    case X86_INS_MOVSXD:
        effect->is_narrow = true;
        // fall through
    case X86_INS_MOV:
    case X86_INS_MOVABS:
        *sum = KP_SUM_OF(source, constant);
        return true;
    case X86_INS_LEA:
        *sum = address_of(decoded, &last->mem);
        return true;
    case X86_INS_SUB:
        sum->scale = -1;
        sum->constant = (int64_t)-constant;
        return true;
    case X86_INS_ADD:
        return true;
    case X86_INS_INC:
    case X86_INS_DEC:
        *sum = KP_SUM_OF(target, decoded->id == X86_INS_INC ? 1 : -1);
        return true;
    case X86_INS_SHL:
        *sum = (struct kp_sum){KP_REGISTER_NONE, target, KP_REGISTER_NONE,
                               (int64_t)(UINT64_C(1) << constant % 64), 0};
        return has_constant;
    case X86_INS_IMUL:
        *sum = (struct kp_sum){KP_REGISTER_NONE, source, KP_REGISTER_NONE, (int64_t)constant, 0};
        return has_constant;
    case X86_INS_XOR:
        *sum = KP_SUM_OF(KP_REGISTER_NONE, 0);
        return source == target;
    default:
        effect->is_selection = strncmp(decoded->mnemonic, "cmov", 4) == 0;
        return effect->is_selection;
    }
}

static bool only_reads_operands(unsigned id)
{
    return id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_BT || id == X86_INS_PUSH ||
           id == X86_INS_CALL || id == X86_INS_JMP;
}

static void describe_access(struct kp_effect *effect, const cs_insn *decoded)
{
    const cs_x86 *x86 = &decoded->detail->x86;
    for (int i = 0; i < x86->op_count; i++) {
        if (x86->operands[i].type != X86_OP_MEM)
            continue;
        // A sample does not say which of two accesses it is of.
        bool has_two =
            effect->has_address || decoded->id == X86_INS_PUSH || decoded->id == X86_INS_POP;
        effect->address = has_two ? KP_SUM_OF(KP_REGISTER_UNKNOWN, 0)
                                  : address_of(decoded, &x86->operands[i].mem);
        effect->size = strncmp(decoded->mnemonic, "prefetch", 8) ? x86->operands[i].size : 0;
        effect->has_address = true;
        effect->loaded[0] = effect->size == 8 ? KP_REGISTER_LOADED : KP_REGISTER_NONE;
    }
    bool uses_stack = decoded->id == X86_INS_PUSH || decoded->id == X86_INS_POP ||
                      decoded->id == X86_INS_CALL || decoded->id == X86_INS_RET;
    if (uses_stack && !effect->has_address) {
        bool pops = decoded->id == X86_INS_POP || decoded->id == X86_INS_RET;
        effect->has_address = true;
        effect->address = KP_SUM_OF(RSP, pops ? 0 : -8);
        effect->size = 8;
    }
}

struct kp_effect kp_effect_of_x86(const cs_insn *decoded, const uint16_t *written,
                                  uint8_t written_count)
{
    struct kp_effect effect = KP_NO_EFFECT;
    const cs_x86 *x86 = &decoded->detail->x86;
    unsigned id = decoded->id;
    effect.is_padding = id == X86_INS_NOP || id == X86_INS_INT3;
    if (effect.is_padding || id == X86_INS_CDQE)
        return effect;
    if (id != X86_INS_LEA)
        describe_access(&effect, decoded);

    // Capstone 4 leaves out some registers that are written, so the usual ones are added.
    for (uint8_t i = 0; i < written_count; i++)
        effect.clobbered |= UINT64_C(1) << number_of(written[i]);
    int outputs = id == X86_INS_XCHG || id == X86_INS_XADD || id == X86_INS_MULX ? 2 : 1;
    for (int i = 0; i < x86->op_count && i < outputs && !only_reads_operands(id); i++) {
        if (x86->operands[i].type == X86_OP_REG)
            effect.clobbered |= UINT64_C(1) << number_of(x86->operands[i].reg);
    }
    effect.is_system_call = id == X86_INS_SYSCALL;
    if (effect.is_system_call || id == X86_INS_CMPXCHG)
        effect.clobbered |= 1U << RAX | (effect.is_system_call ? 1U << RCX | 1U << R11 : 0);

    const cs_x86_op *first = &x86->operands[0];
    if (id == X86_INS_PUSH || id == X86_INS_POP || id == X86_INS_CALL) {
        effect.target = RSP;
        effect.sum = KP_SUM_OF(RSP, id == X86_INS_PUSH ? -8 : id == X86_INS_POP ? 8 : 0);
    } else if (x86->op_count && first->type == X86_OP_REG && first->size >= 4) {
        uint8_t target = number_of(first->reg);
        effect.is_narrow = first->size == 4;
        if (target < KP_REGISTERS && describe_sum(&effect, decoded, target))
            effect.target = target;
    }
    return effect;
}
