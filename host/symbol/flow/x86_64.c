// The encodings are those of Intel's Software Developer's Manual, volume 2, appendix A.
#include "symbol/flow/machine.h"

#include "base/scan.h"

#include <string.h>

enum {
    RBX = 3,
    RBP = 6,
    RSP = 7,
    RIP = 16,
};

// By the number in an instruction.
static const uint8_t DWARF_NUMBERS[16] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};

// What follows each opcode: nothing (.), a ModRM byte (m), an immediate of one byte (b), of two
// (w), of the operand's size up to four (z) or up to eight (v), an address (o), or a ModRM byte and
// an immediate (B, Z; for `test` alone, t). x is a prefix, a trap or no instruction.
static const char ONE_BYTE_FORMS[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "xxxxxxxxxxxxxxxx"
                                     "................"
                                     "xxxmxxxxzZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "oooo....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZx.xxxbxx"
                                     "mmmmxxx.mmmmmmmm"
                                     "bbbbbbbbzzxb...."
                                     "xxxxx.tt......mm";

static const char TWO_BYTE_FORMS[] = "mmmmx.....xxxm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmmmmmmm"
                                     "zzzzzzzzzzzzzzzz"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmxx...mBmmm"
                                     "mmmmmmmmmxBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmx";

struct instruction {
    unsigned map; // 0 for an opcode of one byte, 1 after 0F, 2 after 0F 38, 3 after 0F 3A
    unsigned opcode;
    unsigned rex;
    bool is_vector; // VEX or EVEX
    bool is_wide;
    bool is_short;
    bool has_odd_address; // by a segment, an index, or 32 bits

    unsigned extension; // the middle of the ModRM byte
    unsigned reg;       // these two are DWARF numbers. `rm` may be RIP
    unsigned rm;
    bool is_memory;
    int64_t displacement;
    int64_t immediate;
};

static void read_opcode(struct kp_scan *code, struct instruction *in)
{
    unsigned byte = kp_scan_u8(code);
    for (; byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", (char)byte);
         byte = kp_scan_u8(code)) {
        in->is_short |= byte == 0x66;
        in->has_odd_address |= byte == 0x64 || byte == 0x65 || byte == 0x67;
    }
    if ((byte & 0xf0) == 0x40) {
        in->rex = byte;
        in->is_wide = byte & 8;
        in->is_short &= !in->is_wide;
        byte = kp_scan_u8(code);
    }
    in->is_vector = byte == 0xc5 || byte == 0xc4 || byte == 0x62;
    if (in->is_vector) {
        unsigned first = kp_scan_u8(code);
        in->map = byte == 0xc5 ? 1 : first & 7;
        kp_scan_part(code, byte == 0xc5 ? 0 : byte == 0xc4 ? 1 : 2);
        byte = kp_scan_u8(code);
    } else if (byte == 0x0f) {
        byte = kp_scan_u8(code);
        in->map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
        byte = in->map > 1 ? kp_scan_u8(code) : byte;
    }
    in->opcode = byte;
}

static void read_modrm(struct kp_scan *code, struct instruction *in)
{
    unsigned byte = kp_scan_u8(code), mode = byte >> 6, base = byte & 7;
    in->extension = byte >> 3 & 7;
    in->reg = DWARF_NUMBERS[in->extension | (in->rex & 4) << 1];
    in->is_memory = mode != 3;
    bool has_sib = in->is_memory && base == 4;
    if (has_sib) {
        unsigned sib = kp_scan_u8(code);
        base = sib & 7;
        in->has_odd_address |= (sib >> 3 & 7) != 4 || in->rex & 2 || (mode == 0 && base == 5);
    }
    bool has_no_base = mode == 0 && base == 5;
    in->rm = has_no_base ? RIP : DWARF_NUMBERS[base | (in->rex & 1) << 3];
    if (mode == 1 || mode == 2 || has_no_base)
        in->displacement = (int64_t)kp_scan_signed(code, mode == 1 ? 1 : 4);
}

static size_t immediate_size(char form, const struct instruction *in)
{
    size_t word = in->is_short ? 2 : 4;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'z':
    case 'Z':
        return word;
    case 'v':
        return in->is_wide ? 8 : word;
    case 'o':
        return 8;
    case 't':
        return in->extension > 1 ? 0 : in->opcode & 1 ? word : 1;
    default:
        return 0;
    }
}

static bool decode(struct kp_scan *code, struct instruction *in)
{
    read_opcode(code, in);
    const char *forms = in->map == 0 ? ONE_BYTE_FORMS : TWO_BYTE_FORMS;
    char form = (char)(in->map < 2 ? forms[in->opcode] : in->map == 3 ? 'B' : 'm');
    if (strchr("mBZt", form))
        read_modrm(code, in);
    size_t size = immediate_size(form, in);
    in->immediate = size ? (int64_t)kp_scan_signed(code, size) : 0;
    return form != 'x' && !code->overrun;
}

static enum kp_control control_of(const struct instruction *in)
{
    unsigned opcode = in->opcode;
    if (in->is_vector || in->map > 1)
        return KP_CONTROL_NEXT;
    if (in->map == 1)
        return opcode >> 4 == 8 ? KP_CONTROL_BRANCH
               : opcode == 0x05 ? KP_CONTROL_SYSTEM_CALL
                                : KP_CONTROL_NEXT;
    if (opcode >> 4 == 7 || (opcode & 0xfc) == 0xe0)
        return KP_CONTROL_BRANCH;
    if (opcode == 0xe9 || opcode == 0xeb)
        return KP_CONTROL_JUMP;
    if (opcode == 0xe8 || (opcode == 0xff && in->extension == 2))
        return KP_CONTROL_CALL;
    if (opcode == 0xc3 || (opcode == 0xff && in->extension == 4 && in->is_memory && in->rm == RIP &&
                           !in->has_odd_address))
        return KP_CONTROL_RETURN;
    bool leaves = opcode == 0xc2 || (opcode == 0xff && in->extension > 2 && in->extension != 6);
    return leaves ? KP_CONTROL_STOP : KP_CONTROL_NEXT;
}

static struct kp_value address_of(const struct kp_machine *machine, const struct instruction *in)
{
    if (in->has_odd_address || in->rm == RIP)
        return KP_UNKNOWN_VALUE;
    return kp_value_add(machine->registers[in->rm], in->displacement);
}

static struct kp_value read_rm(const struct kp_machine *machine, const struct instruction *in)
{
    return in->is_memory ? kp_machine_load(machine, address_of(machine, in))
                         : machine->registers[in->rm];
}

static void write_rm(struct kp_machine *machine, const struct instruction *in,
                     struct kp_value value)
{
    value = in->is_wide ? value : KP_UNKNOWN_VALUE;
    if (in->is_memory)
        kp_machine_store(machine, address_of(machine, in), value);
    else
        machine->registers[in->rm] = value;
}

static void write_reg(struct kp_machine *machine, const struct instruction *in,
                      struct kp_value value)
{
    machine->registers[in->reg] = in->is_wide ? value : KP_UNKNOWN_VALUE;
}

static void push(struct kp_machine *machine, struct kp_value value)
{
    machine->registers[RSP] = kp_value_add(machine->registers[RSP], -8);
    kp_machine_store(machine, machine->registers[RSP], value);
}

static struct kp_value pop(struct kp_machine *machine)
{
    struct kp_value value = kp_machine_load(machine, machine->registers[RSP]);
    machine->registers[RSP] = kp_value_add(machine->registers[RSP], 8);
    return value;
}

static void run_arithmetic(struct kp_machine *machine, const struct instruction *in)
{
    enum {
        ADD = 0,
        SUB = 5,
        CMP = 7
    };
    if (in->extension == ADD || in->extension == SUB)
        write_rm(machine, in,
                 kp_value_add(read_rm(machine, in),
                              in->extension == ADD ? in->immediate : -in->immediate));
    else if (in->extension != CMP)
        write_rm(machine, in, KP_UNKNOWN_VALUE);
}

// Those whose result is of no use, and wider than a byte. A register that a rarer one changes keeps
// its value here, which is harmless unless it then goes to the stack pointer.
static void run_clobber(struct kp_machine *machine, const struct instruction *in)
{
    unsigned opcode = in->opcode;
    if (in->map == 1) {
        if (opcode >> 4 == 4 || opcode == 0xaf || (opcode & 0xf6) == 0xb6)
            write_reg(machine, in, KP_UNKNOWN_VALUE);
        return;
    }
    bool is_alu = opcode < 0x38;
    if ((is_alu && (opcode & 7) == 3) || opcode == 0x63 || opcode == 0x69 || opcode == 0x6b ||
        opcode == 0x87)
        write_reg(machine, in, KP_UNKNOWN_VALUE);
    if ((is_alu && (opcode & 7) == 1) || opcode == 0x87 || opcode == 0xc1 || opcode == 0xc7 ||
        opcode == 0xd1 || opcode == 0xd3 || (opcode == 0xf7 && in->extension / 2 == 1) ||
        (opcode == 0xff && in->extension < 2))
        write_rm(machine, in, KP_UNKNOWN_VALUE);
}

static void run(struct kp_machine *machine, const struct instruction *in)
{
    struct kp_value *registers = machine->registers;
    unsigned opcode = in->opcode, named = DWARF_NUMBERS[(opcode & 7) | (in->rex & 1) << 3];
    if ((opcode & 0xf8) == 0x50) {
        push(machine, registers[named]);
    } else if ((opcode & 0xf8) == 0x58) {
        registers[named] = pop(machine);
    } else if ((opcode & 0xf8) == 0xb8) {
        registers[named] = KP_UNKNOWN_VALUE;
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && in->extension == 6)) {
        push(machine, KP_UNKNOWN_VALUE);
    } else if (opcode == 0x8f || opcode == 0x9d) {
        pop(machine);
    } else if (opcode == 0xc9) { // leave
        registers[RSP] = registers[RBP];
        registers[RBP] = pop(machine);
    } else if (opcode == 0x89) {
        write_rm(machine, in, registers[in->reg]);
    } else if (opcode == 0x8b) {
        write_reg(machine, in, read_rm(machine, in));
    } else if (opcode == 0x8d) {
        write_reg(machine, in, address_of(machine, in));
    } else if (opcode == 0x81 || opcode == 0x83) {
        run_arithmetic(machine, in);
    } else {
        run_clobber(machine, in);
    }
}

static struct kp_executed execute(struct kp_machine *machine, const uint8_t *bytes)
{
    struct kp_scan code = kp_scan_of((struct kp_bytes){bytes, KP_LONGEST_INSTRUCTION});
    struct instruction in = {0};
    bool is_valid = decode(&code, &in);
    uint8_t size = (uint8_t)(code.overrun ? 1 : code.at - (const char *)bytes);
    enum kp_control control = is_valid ? control_of(&in) : KP_CONTROL_STOP;
    if (control == KP_CONTROL_NEXT && !in.is_vector && in.map == 0)
        run(machine, &in);
    else if (control == KP_CONTROL_NEXT && !in.is_vector && in.map == 1)
        run_clobber(machine, &in);
    bool is_direct = control == KP_CONTROL_BRANCH || control == KP_CONTROL_JUMP ||
                     (control == KP_CONTROL_CALL && in.opcode == 0xe8);
    return (struct kp_executed){control, size, is_direct, is_direct ? size + in.immediate : 0};
}

const struct kp_isa kp_isa_x86_64 = {
    .sp = RSP,
    .fp = RBP,
    .return_register = RIP,
    .pushed_by_call = 8,
    .preserved = 1 << RBX | 1 << RBP | 0xf000,
    .execute = execute,
};
