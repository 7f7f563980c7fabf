// The DWARF stack machine, as far as call frame information may use it.
#include "base/scan.h"
#include "symbol/cfi/rules.h"

#include <dwarf.h>

#define MAX_DEPTH 32
#define MAX_STEPS 256

// After a failure it runs on harmlessly to the end of the operation.
struct machine {
    struct kp_scan code;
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
static uint64_t compute(struct machine *machine, unsigned atom)
{
    struct kp_scan *code = &machine->code;
    switch (atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return atom - DW_OP_lit0;
    case DW_OP_const1u ... DW_OP_const8s: {
        size_t size = (size_t)1 << (atom - DW_OP_const1u) / 2;
        return (atom - DW_OP_const1u) % 2 ? kp_scan_signed(code, size) : kp_scan_number(code, size);
    }
    case DW_OP_constu:
    case DW_OP_consts:
        return kp_scan_leb128(code, atom == DW_OP_consts);
    case DW_OP_breg0 ... DW_OP_breg31:
    case DW_OP_bregx: {
        uint64_t number = atom == DW_OP_bregx ? kp_scan_uleb(code) : atom - DW_OP_breg0;
        return read_register(machine, number) + kp_scan_sleb(code);
    }
    case DW_OP_call_frame_cfa:
        if (!kp_cfi_knows(machine->registers, KP_CFI_CFA))
            return fail(machine, KP_CFI_UNKNOWN);
        return machine->registers->values[KP_CFI_CFA];
    case DW_OP_dup:
        return pick(machine, 0);
    case DW_OP_over:
        return pick(machine, 1);
    case DW_OP_pick:
        return pick(machine, kp_scan_u8(code));
    case DW_OP_deref:
        return read_memory(machine, pop(machine), sizeof(uint64_t));
    case DW_OP_deref_size:
        return read_memory(machine, pop(machine), kp_scan_u8(code));
    case DW_OP_plus_uconst:
        return pop(machine) + kp_scan_uleb(code);
    case DW_OP_neg:
        return -pop(machine);
    case DW_OP_not:
        return ~pop(machine);
    case DW_OP_abs: {
        uint64_t value = pop(machine);
        return (int64_t)value < 0 ? -value : value;
    }
    default:
        return combine(machine, atom);
    }
}

static void branch(struct machine *machine, const struct kp_cfi_rule *rule, bool is_taken)
{
    uint64_t distance = kp_scan_signed(&machine->code, 2);
    uint64_t target =
        (uint64_t)(machine->code.at - (const char *)rule->ops) + (is_taken ? distance : 0);
    if (target > rule->ops_size)
        fail(machine, KP_CFI_UNKNOWN);
    else
        machine->code.at = (const char *)rule->ops + target;
}

enum kp_cfi_outcome kp_cfi_evaluate(const struct kp_cfi_rule *rule,
                                    const struct kp_cfi_stack *stack,
                                    const struct kp_cfi_registers *registers, uint64_t *value)
{
    struct machine machine = {.code = kp_scan_of((struct kp_bytes){rule->ops, rule->ops_size}),
                              .stack = stack,
                              .registers = registers};
    if (rule->target != KP_CFI_CFA)
        push(&machine, compute(&machine, DW_OP_call_frame_cfa));
    for (int steps = 0; machine.code.at < machine.code.end && machine.outcome == KP_CFI_OK;
         steps++) {
        if (steps == MAX_STEPS)
            return KP_CFI_UNKNOWN;
        unsigned atom = (unsigned)kp_scan_u8(&machine.code);
        switch (atom) {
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
            branch(&machine, rule, atom == DW_OP_skip || pop(&machine));
            break;
        default:
            push(&machine, compute(&machine, atom));
        }
    }
    *value = pop(&machine);
    return machine.code.overrun ? KP_CFI_UNKNOWN : machine.outcome;
}
