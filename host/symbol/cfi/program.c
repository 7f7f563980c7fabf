#include "symbol/cfi/program.h"

// Three instructions have an operand in the lower bits of their byte.
#define OPERAND_MASK 0x3f

// Signed return addresses are always stripped, so what tells of them is passed over.
#define NEGATE_RA_STATE_WITH_PC 0x2c

static struct kp_cfi_cell sum(uint64_t base, uint64_t offset, bool stored)
{
    return (struct kp_cfi_cell){
        .kind = KP_CFI_SUM, .stored = stored, .base = (uint8_t)base, .offset = offset};
}

static uint64_t take_base(struct kp_cfi_program *program)
{
    uint64_t number = kp_scan_uleb(&program->code);
    return number < KP_CFI_REGISTERS ? number : KP_CFI_CFA + 1;
}

static uint64_t take_offset(struct kp_cfi_program *program, bool is_signed)
{
    return kp_scan_leb128(&program->code, is_signed) * program->cie->data_factor;
}

static struct kp_cfi_cell take_expression(struct kp_cfi_program *program, bool stored)
{
    struct kp_scan bytes = kp_scan_part(&program->code, kp_scan_uleb(&program->code));
    return (struct kp_cfi_cell){.kind = KP_CFI_EXPRESSION,
                                .stored = stored,
                                .size = (uint32_t)(bytes.end - bytes.at),
                                .expression = (const uint8_t *)bytes.at};
}

// Takes the operands that follow the register's number.
static struct kp_cfi_cell take_cell(struct kp_cfi_program *program, unsigned opcode,
                                    uint64_t number)
{
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return sum(KP_CFI_CFA, take_offset(program, opcode == DW_CFA_offset_extended_sf), true);
    case DW_CFA_GNU_negative_offset_extended:
        return sum(KP_CFI_CFA, -take_offset(program, false), true);
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return sum(KP_CFI_CFA, take_offset(program, opcode == DW_CFA_val_offset_sf), false);
    case DW_CFA_register:
        return sum(take_base(program), 0, false);
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        return take_expression(program, opcode == DW_CFA_expression);
    case DW_CFA_restore_extended:
        return program->initial.cells[number < KP_CFI_REGISTERS ? number : 0];
    case DW_CFA_undefined:
        return (struct kp_cfi_cell){.kind = KP_CFI_UNDEFINED};
    default:
        if (opcode != DW_CFA_same_value)
            kp_scan_fail(&program->code);
        return (struct kp_cfi_cell){.kind = KP_CFI_UNCHANGED};
    }
}

static void set_register(struct kp_cfi_program *program, unsigned opcode, uint64_t number)
{
    struct kp_cfi_cell cell = take_cell(program, opcode, number);
    if (number < KP_CFI_REGISTERS)
        program->row.cells[number] = cell;
}

static void set_cfa(struct kp_cfi_program *program, unsigned opcode)
{
    struct kp_cfi_cell *cfa = &program->row.cells[KP_CFI_CFA];
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf)
        *cfa = sum(take_base(program), 0, false);
    if (opcode == DW_CFA_def_cfa_expression)
        *cfa = take_expression(program, false);
    else if (cfa->kind != KP_CFI_SUM)
        kp_scan_fail(&program->code);
    else if (opcode == DW_CFA_def_cfa_register)
        cfa->base = (uint8_t)take_base(program);
    else if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        cfa->offset = kp_scan_uleb(&program->code);
    else
        cfa->offset = take_offset(program, true);
}

static void run_extended(struct kp_cfi_program *program, unsigned opcode)
{
    struct kp_scan *code = &program->code;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state:
    case NEGATE_RA_STATE_WITH_PC:
        break;
    case DW_CFA_GNU_args_size:
        kp_scan_uleb(code);
        break;
    case DW_CFA_set_loc:
        program->vaddr = kp_cfi_address(code, program->cie->encoding, program->bias);
        break;
    case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
        program->vaddr += kp_scan_number(code, (size_t)1 << (opcode - DW_CFA_advance_loc1)) *
                          program->cie->code_factor;
        break;
    case DW_CFA_remember_state:
        if (program->depth == KP_CFI_MAX_REMEMBERED)
            kp_scan_fail(code);
        else
            program->remembered[program->depth++] = program->row;
        break;
    case DW_CFA_restore_state:
        if (program->depth == 0)
            kp_scan_fail(code);
        else
            program->row = program->remembered[--program->depth];
        break;
    case DW_CFA_def_cfa ... DW_CFA_def_cfa_expression:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf:
        set_cfa(program, opcode);
        break;
    default:
        set_register(program, opcode, kp_scan_uleb(code));
    }
}

// Stops at the first row that starts after `vaddr`.
static bool run(struct kp_cfi_program *program, uint64_t vaddr)
{
    while (program->code.at < program->code.end && program->vaddr <= vaddr) {
        unsigned byte = (unsigned)kp_scan_u8(&program->code), operand = byte & OPERAND_MASK;
        switch (byte - operand) {
        case DW_CFA_advance_loc:
            program->vaddr += operand * program->cie->code_factor;
            break;
        case DW_CFA_offset:
            set_register(program, DW_CFA_offset_extended, operand);
            break;
        case DW_CFA_restore:
            set_register(program, DW_CFA_restore_extended, operand);
            break;
        default:
            run_extended(program, byte);
        }
    }
    return !program->code.overrun;
}

bool kp_cfi_begin(struct kp_cfi_program *program, const struct kp_fde *fde)
{
    // Member by member, since clearing `remembered` would take longer than most runs.
    program->cie = &fde->cie;
    program->code = fde->cie.instructions;
    program->bias = fde->cie.bias;
    program->vaddr = program->depth = 0;
    program->initial = program->row = (struct kp_cfi_row){0};
    if (!run(program, UINT64_MAX))
        return false;
    program->initial = program->row;
    program->code = fde->instructions;
    program->bias = fde->bias;
    program->vaddr = fde->start;
    program->end = fde->start + fde->size;
    return true;
}

bool kp_cfi_advance(struct kp_cfi_program *program, uint64_t vaddr, uint64_t *end)
{
    if (!run(program, vaddr))
        return false;
    *end = program->vaddr > vaddr ? KP_MIN(program->end, program->vaddr) : program->end;
    return true;
}
