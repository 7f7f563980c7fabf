// The DWARF stack machine, as far as call frame information may use it. libdw does the decoding.
#include "symbol/cfi_rules.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define MAX_DEPTH 32
#define MAX_STEPS 256

// After a failure it runs on harmlessly to the end of the operation.
struct machine {
    uint64_t items[MAX_DEPTH];
    size_t depth;
    enum kp_cfi_outcome outcome;
    const struct kp_cfi_stack *stack;
    const struct kp_cfi_registers *registers;
};

static uint64_t fail(struct machine *machine, enum kp_cfi_outcome outcome)
{
    if (machine->outcome == KP_CFI_OK)
        machine->outcome = outcome;
    return 0;
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        fail(machine, KP_CFI_UNKNOWN);
    else
        machine->items[machine->depth++] = value;
}

static uint64_t pop(struct machine *machine)
{
    return machine->depth ? machine->items[--machine->depth] : fail(machine, KP_CFI_UNKNOWN);
}

static uint64_t pick(struct machine *machine, uint64_t index)
{
    return index < machine->depth ? machine->items[machine->depth - 1 - index]
                                  : fail(machine, KP_CFI_UNKNOWN);
}

// Moves the top item under the `count - 1` below it.
static void rotate(struct machine *machine, size_t count)
{
    uint64_t top = pick(machine, 0);
    if (machine->depth < count) {
        fail(machine, KP_CFI_UNKNOWN);
        return;
    }
    uint64_t *lowest = &machine->items[machine->depth - count];
    memmove(lowest + 1, lowest, (count - 1) * sizeof(*lowest));
    *lowest = top;
}

static uint64_t read_register(struct machine *machine, uint64_t number)
{
    if (number >= KP_CFI_REGISTERS || !kp_cfi_knows(machine->registers, (unsigned)number))
        return fail(machine, KP_CFI_UNKNOWN);
    return machine->registers->values[number];
}

static uint64_t read_memory(struct machine *machine, uint64_t address, uint64_t size)
{
    uint64_t value;
    if (!kp_cfi_load(machine->stack, address, &value))
        return fail(machine, KP_CFI_OFF_STACK);
    return size < sizeof(value) ? value & ((UINT64_C(1) << 8 * size) - 1) : value;
}

static uint64_t combine(struct machine *machine, unsigned atom)
{
    uint64_t b = pop(machine), a = pop(machine);
    switch (atom) {
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_div:
        if (b == 0)
            return fail(machine, KP_CFI_UNKNOWN);
        return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    case DW_OP_mod:
        return b ? a % b : fail(machine, KP_CFI_UNKNOWN);
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return (uint64_t)((int64_t)a >> (b < 64 ? b : 63));
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_lt:
        return (int64_t)a < (int64_t)b;
    case DW_OP_le:
        return (int64_t)a <= (int64_t)b;
    case DW_OP_gt:
        return (int64_t)a > (int64_t)b;
    case DW_OP_ge:
        return (int64_t)a >= (int64_t)b;
    default:
        return fail(machine, KP_CFI_UNKNOWN);
    }
}

// Takes the operands of an operation that pushes one value, and gives that value.
static uint64_t compute(struct machine *machine, const Dwarf_Op *op)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return op->atom - DW_OP_lit0;
    case DW_OP_const1u ... DW_OP_consts:
        return op->number;
    case DW_OP_breg0 ... DW_OP_breg31:
        return read_register(machine, op->atom - DW_OP_breg0) + op->number;
    case DW_OP_bregx:
        return read_register(machine, op->number) + op->number2;
    case DW_OP_call_frame_cfa:
        if (!kp_cfi_knows(machine->registers, KP_CFI_CFA))
            return fail(machine, KP_CFI_UNKNOWN);
        return machine->registers->values[KP_CFI_CFA];
    case DW_OP_dup:
        return pick(machine, 0);
    case DW_OP_over:
        return pick(machine, 1);
    case DW_OP_pick:
        return pick(machine, op->number);
    case DW_OP_deref:
        return read_memory(machine, pop(machine), sizeof(uint64_t));
    case DW_OP_deref_size:
        return read_memory(machine, pop(machine), op->number);
    case DW_OP_plus_uconst:
        return pop(machine) + op->number;
    case DW_OP_neg:
        return -pop(machine);
    case DW_OP_not:
        return ~pop(machine);
    case DW_OP_abs: {
        uint64_t value = pop(machine);
        return (int64_t)value < 0 ? -value : value;
    }
    default:
        return combine(machine, op->atom);
    }
}

// The index of the operation that the branch at `index` leads to; `count` for the end.
static size_t branch(struct machine *machine, const Dwarf_Op *ops, size_t count, size_t index)
{
    enum {
        BRANCH_BYTES = 3
    };
    uint64_t target = ops[index].offset + BRANCH_BYTES + (uint64_t)(int16_t)ops[index].number;
    for (size_t i = 0; i < count; i++)
        if (ops[i].offset == target)
            return i;
    if ((int64_t)target < (int64_t)ops[count - 1].offset)
        fail(machine, KP_CFI_UNKNOWN);
    return count;
}

enum kp_cfi_outcome kp_cfi_evaluate(const struct kp_cfi_rule *rule,
                                    const struct kp_cfi_stack *stack,
                                    const struct kp_cfi_registers *registers, uint64_t *value)
{
    const Dwarf_Op *ops = rule->ops;
    struct machine machine = {.stack = stack, .registers = registers};
    size_t next = 0;
    for (int steps = 0; next < rule->op_count && machine.outcome == KP_CFI_OK; steps++) {
        if (steps == MAX_STEPS)
            return KP_CFI_UNKNOWN;
        size_t index = next++;
        switch (ops[index].atom) {
        case DW_OP_nop:
            break;
        case DW_OP_drop:
            pop(&machine);
            break;
        case DW_OP_swap:
            rotate(&machine, 2);
            break;
        case DW_OP_rot:
            rotate(&machine, 3);
            break;
        case DW_OP_bra:
        case DW_OP_skip:
            if (ops[index].atom == DW_OP_skip || pop(&machine))
                next = branch(&machine, ops, rule->op_count, index);
            break;
        default:
            push(&machine, compute(&machine, &ops[index]));
        }
    }
    *value = pop(&machine);
    return machine.outcome;
}
