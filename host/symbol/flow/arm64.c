// The encodings are those of the Arm Architecture Reference Manual, chapter C4.
#include "symbol/flow/machine.h"

#include <string.h>

enum {
    FP = 29,
    LR,
    SP, // in most operands this number is the zero register instead
};

#define BR_X17 0xd61f0220 // ends a PLT entry

static unsigned field(uint32_t word, unsigned shift, unsigned bits)
{
    return word >> shift & ((1U << bits) - 1);
}

static int64_t signed_field(uint32_t word, unsigned shift, unsigned bits)
{
    int64_t sign = INT64_C(1) << (bits - 1);
    return (field(word, shift, bits) ^ sign) - sign;
}

static struct kp_value get(const struct kp_machine *machine, unsigned number)
{
    return number == SP ? KP_UNKNOWN_VALUE : machine->registers[number];
}

static void set(struct kp_machine *machine, unsigned number, struct kp_value value)
{
    if (number != SP)
        machine->registers[number] = value;
}

// A load or store of one register or two.
struct transfer {
    unsigned count;
    bool is_load;
    bool is_vector;
    bool is_wide;
    int64_t offset;
    unsigned indexing; // 1 adds the offset to the base afterwards, 3 beforehand
};

static void run_transfer(struct kp_machine *machine, uint32_t word, struct transfer transfer)
{
    unsigned base = field(word, 5, 5), numbers[] = {field(word, 0, 5), field(word, 10, 5)};
    struct kp_value moved = kp_value_add(machine->registers[base], transfer.offset);
    struct kp_value address = transfer.indexing == 1 ? machine->registers[base] : moved;
    for (unsigned i = 0; i < transfer.count && !transfer.is_vector; i++) {
        if (transfer.is_load)
            set(machine, numbers[i],
                transfer.is_wide ? kp_machine_load(machine, address) : KP_UNKNOWN_VALUE);
        else if (transfer.is_wide)
            kp_machine_store(machine, address, get(machine, numbers[i]));
        address = kp_value_add(address, 8);
    }
    if (transfer.indexing & 1)
        machine->registers[base] = moved;
}

static void run_memory(struct kp_machine *machine, uint32_t word)
{
    unsigned size = word >> 30, operation = field(word, 22, 2);
    bool is_vector = field(word, 26, 1);
    struct transfer one = {1, operation != 0, is_vector, size == 3, 0, 0};
    if ((word & 0x3a000000) == 0x28000000) { // ldp, stp
        int64_t scale = is_vector ? 4 << size : size == 2 ? 8 : 4;
        run_transfer(machine, word,
                     (struct transfer){2, field(word, 22, 1), is_vector, size == 2,
                                       signed_field(word, 15, 7) * scale, field(word, 23, 2)});
    } else if (!is_vector && size == 3 && operation == 2) {
        return; // prfm
    } else if ((word & 0x3b000000) == 0x39000000) {
        one.offset = (int64_t)field(word, 10, 12) << size;
        run_transfer(machine, word, one);
    } else if ((word & 0x3b200000) == 0x38000000) {
        one.offset = signed_field(word, 12, 9);
        one.indexing = field(word, 10, 2);
        run_transfer(machine, word, one);
    } else if ((word & 0xbe800000) == 0x0c800000) { // ld1, st1 and their kin, which advance
        machine->registers[field(word, 5, 5)] = KP_UNKNOWN_VALUE;
    } else if ((word & 0x3f200c00) == 0x38200800 && one.is_load) {
        set(machine, field(word, 0, 5), KP_UNKNOWN_VALUE);
    }
}

static void run_arithmetic(struct kp_machine *machine, uint32_t word)
{
    unsigned to = field(word, 0, 5);
    struct kp_value from = machine->registers[field(word, 5, 5)];
    struct kp_value other = get(machine, field(word, 16, 5)), result = KP_UNKNOWN_VALUE;
    int64_t sign = field(word, 30, 1) ? -1 : 1;
    if ((word & 0x9f800000) == 0x91000000) // add, sub
        result = kp_value_add(from, sign * (field(word, 10, 12) << 12 * field(word, 22, 1)));
    else if ((word & 0x9fe0fc00) == 0x8b206000 && kp_value_is_sum(other, KP_VALUE_CONSTANT))
        result = kp_value_add(from, sign * other.offsets[0]);
    else if ((word & 0xffe0ffe0) == 0xaa0003e0) // mov
        result = other;
    else if ((word & 0xffe00000) == 0xd2800000) // movz
        result = kp_value_add(kp_value_initial(KP_VALUE_CONSTANT), field(word, 5, 16));

    bool is_sum = (word & 0x3f800000) == 0x11000000 || (word & 0x3fe00000) == 0x0b200000;
    bool is_mask = (word & 0x1f800000) == 0x12000000 && field(word, 29, 2) != 3;
    if (to != SP || is_sum || is_mask)
        machine->registers[to] = result;
}

static struct kp_executed leap(enum kp_control control, int64_t instructions)
{
    return (struct kp_executed){control, 4, true, 4 * instructions};
}

static enum kp_control control_of_indirect(uint32_t word)
{
    unsigned kind = field(word, 21, 2);
    if (kind == 1)
        return KP_CONTROL_CALL;
    bool returns = kind == 2 && (field(word, 5, 5) == LR || field(word, 11, 1));
    return returns || word == BR_X17 ? KP_CONTROL_RETURN : KP_CONTROL_STOP;
}

static struct kp_executed execute(struct kp_machine *machine, const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof(word));
    struct kp_executed executed = {.control = KP_CONTROL_NEXT, .size = sizeof(word)};
    if ((word & 0x7c000000) == 0x14000000) // b, bl
        return leap(word >> 31 ? KP_CONTROL_CALL : KP_CONTROL_JUMP, signed_field(word, 0, 26));
    if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) // b.cond, cbz, cbnz
        return leap(KP_CONTROL_BRANCH, signed_field(word, 5, 19));
    if ((word & 0x7e000000) == 0x36000000) // tbz, tbnz
        return leap(KP_CONTROL_BRANCH, signed_field(word, 5, 14));

    if ((word & 0xfe9f0000) == 0xd61f0000) // br, blr, ret, and their signed forms
        executed.control = control_of_indirect(word);
    else if ((word & 0xffe0001f) == 0xd4000001)
        executed.control = KP_CONTROL_SYSTEM_CALL;
    else if (word >> 24 == 0xd4 || word >> 16 == 0) // brk, hlt, udf
        executed.control = KP_CONTROL_STOP;
    else if ((word & 0x0a000000) == 0x08000000)
        run_memory(machine, word);
    else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000)
        run_arithmetic(machine, word);
    else if ((word & 0xffa0f800) == 0x04205000) // addvl, addpl
        machine->registers[field(word, 0, 5)] = KP_UNKNOWN_VALUE;
    return executed;
}

const struct kp_isa kp_isa_arm64 = {
    .sp = SP,
    .fp = FP,
    .return_register = LR,
    .preserved = 0x3ff80000, // x19 to x29
    .execute = execute,
};
