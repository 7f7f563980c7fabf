#include "symbol/elf/instructions.h"

#include <capstone/capstone.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>

#define TEXT_OF(number) #number
#define LIBRARY_NAME(major) "libcapstone.so." TEXT_OF(major)

#if CS_API_MAJOR < 6
#define CS_ARCH_AARCH64 CS_ARCH_ARM64
#endif

// The library is loaded on demand: relocating its tables would slow every start.
#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void classify_x86(struct kp_instruction *instruction, const cs_insn *decoded)
{
    const char *last_word = strrchr(decoded->mnemonic, ' ');
    const char *name = last_word ? last_word + 1 : decoded->mnemonic;
    if (decoded->id == X86_INS_RET)
        instruction->flow = KP_FLOW_RETURN;
    else if (decoded->id == X86_INS_CALL)
        instruction->flow = KP_FLOW_CALL;
    else if (decoded->id == X86_INS_JMP)
        instruction->flow = KP_FLOW_JUMP;
    else if (name[0] == 'j' || starts_with(name, "loop"))
        instruction->flow = KP_FLOW_BRANCH;
    if (instruction->flow != KP_FLOW_NEXT && instruction->flow != KP_FLOW_RETURN)
        instruction->destination = strtoull(decoded->op_str, NULL, 0);
}

// The size of a VEX, EVEX or shadow-stack instruction, many of which Capstone lacks; else 0.
static size_t size_of_recent_x86(const uint8_t *code, size_t available)
{
    uint8_t bytes[16] = {0};
    memcpy(bytes, code, KP_MIN(available, sizeof(bytes)));
    size_t at = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : bytes[0] == 0x62 ? 4 : 0;
    unsigned map = at > 2 ? bytes[1] & 7 : 1;
    size_t escape = (bytes[1] & 0xf0) == 0x40 ? 2 : 1;
    if (bytes[0] == 0xf3 && bytes[escape] == 0x0f &&
        (bytes[escape + 1] == 0x1e || bytes[escape + 1] == 0xae)) {
        at = escape + 1;
        map = 1;
    }
    if (at == 0)
        return 0;
    unsigned opcode = bytes[at], mode = bytes[at + 1] >> 6, base = bytes[at + 1] & 7;
    at += 2;
    if (mode != 3 && base == 4)
        base = bytes[at++] & 7;
    at += mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    at += map == 3 || (map == 1 && ((opcode & 0xfc) == 0x70 || opcode == 0xc2 ||
                                    (opcode >= 0xc4 && opcode <= 0xc6)));
    return at <= available ? at : 0;
}

static uint64_t arm64_destination(uint64_t address, uint32_t word, unsigned shift, unsigned bits)
{
    uint64_t sign = UINT64_C(1) << (bits - 1);
    return address + 4 * (((word >> shift & (2 * sign - 1)) ^ sign) - sign);
}

// From the bits, since Capstone 4 knows no pointer authentication.
static void classify_arm64(struct kp_instruction *instruction, const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof(word));
    if ((word & 0x7c000000) == 0x14000000) { // b, bl
        instruction->flow = word >> 31 ? KP_FLOW_CALL : KP_FLOW_JUMP;
        instruction->destination = arm64_destination(instruction->address, word, 0, 26);
    } else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) { // b.cond, cbz, cbnz
        instruction->flow = KP_FLOW_BRANCH;
        instruction->destination = arm64_destination(instruction->address, word, 5, 19);
    } else if ((word & 0x7e000000) == 0x36000000) { // tbz, tbnz
        instruction->flow = KP_FLOW_BRANCH;
        instruction->destination = arm64_destination(instruction->address, word, 5, 14);
    } else if ((word & 0xfe9f0000) == 0xd61f0000) { // br, blr, ret, and their signed forms
        static const enum kp_flow FLOWS[] = {KP_FLOW_JUMP, KP_FLOW_CALL, KP_FLOW_RETURN,
                                             KP_FLOW_NEXT};
        instruction->flow = FLOWS[word >> 21 & 3];
    }
}

static void describe_bytes(struct kp_instruction *instruction, const uint8_t *code)
{
    size_t at = (size_t)snprintf(instruction->text, sizeof(instruction->text), ".byte");
    for (size_t i = 0; i < instruction->size; i++)
        at += (size_t)snprintf(instruction->text + at, sizeof(instruction->text) - at, " %02x",
                               code[i]);
}

// `decoded` is NULL if Capstone made nothing of it.
static struct kp_instruction describe(bool is_x86, const uint8_t *code, size_t available,
                                      uint64_t address, const cs_insn *decoded)
{
    struct kp_instruction instruction = {.address = address};
    if (decoded) {
        instruction.size = (uint8_t)decoded->size;
        snprintf(instruction.text, sizeof(instruction.text), "%.24s%s%.70s", decoded->mnemonic,
                 decoded->op_str[0] ? " " : "", decoded->op_str);
    } else {
        size_t size = is_x86 ? size_of_recent_x86(code, available) : available >= 4 ? 4 : 0;
        instruction.size = size ? (uint8_t)size : 1;
        instruction.flow = size ? KP_FLOW_NEXT : KP_FLOW_UNKNOWN;
        describe_bytes(&instruction, code);
    }
    if (is_x86 && decoded)
        classify_x86(&instruction, decoded);
    else if (!is_x86 && instruction.size == 4)
        classify_arm64(&instruction, code);
    return instruction;
}

// `decoded` is NULL if Capstone made nothing of it.
static struct kp_effect effect_of(const struct kp_instruction *instruction, const uint8_t *code,
                                  bool is_x86, csh handle, const cs_insn *decoded,
                                  __typeof__(cs_regs_access) *list_registers)
{
    if (!is_x86 && instruction->size == sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, code, sizeof(word));
        return kp_effect_of_arm64(word, instruction->address);
    }
    cs_regs read, written;
    uint8_t read_count, written_count;
    if (is_x86 && decoded &&
        list_registers(handle, decoded, read, &read_count, written, &written_count) == CS_ERR_OK)
        return kp_effect_of_x86(decoded, written, written_count);
    struct kp_effect effect = KP_NO_EFFECT;
    effect.clobbered = UINT64_MAX;
    effect.has_address = true;
    effect.address = KP_SUM_OF(KP_REGISTER_UNKNOWN, 0);
    return effect;
}

bool kp_instructions_decode(kp_instructions *into, unsigned machine, const void *code, size_t size,
                            uint64_t address, struct kp_error *err)
{
    return kp_instructions_decode_effects(into, NULL, machine, code, size, address, err);
}

bool kp_instructions_decode_effects(kp_instructions *into, kp_effects *effects, unsigned machine,
                                    const void *code, size_t size, uint64_t address,
                                    struct kp_error *err)
{
    bool is_x86 = machine == EM_X86_64;
    if (!is_x86 && machine != EM_AARCH64)
        return kp_fail(err, KP_ERROR_UNSUPPORTED, "only x86-64 and arm64 code can be decoded");
    static void *library;
    library = library ? library : dlopen(LIBRARY_NAME(CS_API_MAJOR), RTLD_LAZY);
    csh handle;
    if (!library ||
        FUNCTION(library, cs_open)(is_x86 ? CS_ARCH_X86 : CS_ARCH_AARCH64,
                                   is_x86 ? CS_MODE_64 : CS_MODE_ARM, &handle) != CS_ERR_OK) {
        kp_fail(err, KP_ERROR_UNSUPPORTED, "cannot decode instructions without Capstone");
        return kp_error_advise(err, "install libcapstone%d", CS_API_MAJOR);
    }
    if (effects && is_x86)
        FUNCTION(library, cs_option)(handle, CS_OPT_DETAIL, CS_OPT_ON);
    __typeof__(cs_regs_access) *list_registers = FUNCTION(library, cs_regs_access);
    cs_insn *decoded = FUNCTION(library, cs_malloc)(handle);
    __typeof__(cs_disasm_iter) *decode = FUNCTION(library, cs_disasm_iter);
    for (size_t at = 0; at < size; at += into->items[into->count - 1].size) {
        const uint8_t *start = (const uint8_t *)code + at, *cursor = start;
        size_t left = size - at;
        uint64_t next = address + at;
        bool known = decode(handle, &cursor, &left, &next, decoded);
        KP_VEC_PUSH(into, describe(is_x86, start, size - at, address + at, known ? decoded : NULL));
        if (effects)
            KP_VEC_PUSH(effects, effect_of(&into->items[into->count - 1], start, is_x86, handle,
                                           known ? decoded : NULL, list_registers));
    }
    FUNCTION(library, cs_free)(decoded, 1);
    FUNCTION(library, cs_close)(&handle);
    return true;
}
