#include "symbol/object/object.h"
#include "unwind/arch.h"

enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP
};

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define PUSH_RBP "\x55"
#define POP_RBP "\x5d"
#define MOV_RSP_RBP "\x48\x89\xe5"
#define RET "\xc3"
#define CALL "\xe8"
#define SYSCALL "\x0f\x05"
#define XOR_EBP_EBP "\x31\xed"
#define NOP "\x90"
#define BND "\xf2"
#define JMP "\xe9"
#define JMP_GOT "\xff\x25"
#define PUSH_GOT "\xff\x35"
#define PUSH_NUMBER "\x68"

// The rules of a function that has pushed this many words.
#define PUSHED(words)                                                            \
    {                                                                            \
        .cfa = {.base = RSP, .offset = 8 + 8 * (words)}, .return_register = RIP, \
        KP_SAVES(KP_SAVED(RIP, KP_CFI_CFA, -8))                                  \
    }

static const struct kp_cfi_rules pushed[] = {PUSHED(0), PUSHED(1), PUSHED(2)};

static const struct kp_cfi_rules frame_record = {
    .cfa = {.base = RBP, .offset = 16},
    .return_register = RIP,
    KP_SAVES(KP_SAVED(RBP, KP_CFI_CFA, -16), KP_SAVED(RIP, KP_CFI_CFA, -8)),
};

// The stack pointer points at a ucontext_t, whose registers start at byte 40.
#define IN_CONTEXT(number, index) KP_SAVED(number, RSP, 40 + 8 * (index))

static const struct kp_cfi_rules signal_return = {
    .cfa = IN_CONTEXT(RSP, 15),
    .return_register = RIP,
    .signal = true,
    KP_SAVES(IN_CONTEXT(R8, 0), IN_CONTEXT(R9, 1), IN_CONTEXT(R10, 2), IN_CONTEXT(R11, 3),
             IN_CONTEXT(R12, 4), IN_CONTEXT(R13, 5), IN_CONTEXT(R14, 6), IN_CONTEXT(R15, 7),
             IN_CONTEXT(RDI, 8), IN_CONTEXT(RSI, 9), IN_CONTEXT(RBP, 10), IN_CONTEXT(RBX, 11),
             IN_CONTEXT(RDX, 12), IN_CONTEXT(RAX, 13), IN_CONTEXT(RCX, 14), IN_CONTEXT(RIP, 16)),
};

#define SIGRETURN "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05" // mov $15, %rax; syscall

enum {
    LONGEST_CALL = 7,
    DIRECT_CALL = 5,
    LONGEST_PATTERN = sizeof(SIGRETURN)
};

static bool matches(struct kp_module *module, uint64_t offset, const char *bytes, size_t size)
{
    uint8_t found[LONGEST_PATTERN];
    return kp_module_read(module, offset, found, size) && memcmp(found, bytes, size) == 0;
}

// Whether the bytes of a string literal are at `offset` of `module`.
#define HAS(offset, literal) matches(module, offset, literal, sizeof(literal) - 1)

// Whether these bytes are one indirect call (FF /2), without its prefixes.
static bool is_indirect_call(const uint8_t *bytes, unsigned length)
{
    if (bytes[0] != 0xff || (bytes[1] >> 3 & 7) != 2)
        return false;
    unsigned mode = bytes[1] >> 6, base = bytes[1] & 7;
    if (mode == 3)
        return length == 2;
    bool indexed = base == 4;
    if (indexed && length > 2)
        base = bytes[2] & 7;
    unsigned displacement = mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
    return length == 2 + indexed + displacement;
}

static enum kp_call_site call_before(struct kp_module *module, uint64_t offset, uint64_t *target)
{
    uint8_t bytes[LONGEST_CALL];
    const uint8_t *end = bytes + sizeof(bytes);
    if (!kp_module_read(module, offset - sizeof(bytes), bytes, sizeof(bytes)))
        return KP_CALL_UNSEEN;

    int32_t distance;
    memcpy(&distance, end - sizeof(distance), sizeof(distance));
    *target = offset + (uint64_t)(int64_t)distance;
    bool direct = end[-DIRECT_CALL] == (uint8_t)CALL[0];
    // The opcode may be a byte of another instruction, and then the distance is seldom short.
    if (direct && distance >= -(1 << 24) && distance < 1 << 24)
        return KP_CALL_DIRECT;
    for (unsigned length = 2; length <= LONGEST_CALL; length++)
        if (is_indirect_call(end - length, length))
            return KP_CALL_INDIRECT;
    if (direct)
        return KP_CALL_DIRECT;
    // runtime.goexit is a call between two `nop`s.
    return HAS(offset - 1, NOP CALL) && HAS(offset + DIRECT_CALL, NOP) ? KP_CALL_GOEXIT
                                                                       : KP_CALL_NONE;
}

static bool is_signal_return(struct kp_module *module, uint64_t offset)
{
    return HAS(offset, SIGRETURN) || HAS(offset - 7, SIGRETURN) || HAS(offset - 9, SIGRETURN);
}

static bool is_stub(struct kp_module *module, uint64_t offset)
{
    offset += HAS(offset, ENDBR64) ? 4 : 0;
    offset += HAS(offset, BND) ? 1 : 0;
    return HAS(offset, JMP_GOT) || HAS(offset, JMP);
}

static bool sets_frame_pointer(const uint8_t *code, size_t size)
{
    // Both encodings of `mov %rsp, %rbp`, and `lea N(%rsp), %rbp` with a short or a long N.
    static const char *const forms[] = {MOV_RSP_RBP, "\x48\x8b\xec", "\x48\x8d\x6c\x24",
                                        "\x48\x8d\xac\x24"};
    for (size_t i = 0; i < KP_COUNT(forms); i++)
        if (memmem(code, size, forms[i], strlen(forms[i])))
            return true;
    return false;
}

static const struct kp_cfi_rules *recognise(struct kp_module *module, uint64_t offset)
{
    if (HAS(offset, PUSH_RBP MOV_RSP_RBP) || HAS(offset, ENDBR64 PUSH_RBP) ||
        HAS(offset - 1, POP_RBP) || HAS(offset, RET))
        return &pushed[0];
    return NULL;
}

// Parent and child share the instructions after the call. The child gets 0 from it, and within a
// test and a branch or two clears the frame pointer, as the ABI asks of an outermost frame.
static bool is_new_thread(struct kp_module *module, uint64_t offset,
                          const struct kp_cfi_registers *registers)
{
    uint8_t next[10];
    return kp_cfi_knows(registers, RAX) && registers->values[RAX] == 0 &&
           HAS(offset - 2, SYSCALL) && kp_module_read(module, offset, next, sizeof(next)) &&
           memmem(next, sizeof(next), XOR_EBP_EBP, sizeof(XOR_EBP_EBP) - 1);
}

static const struct kp_cfi_rules *in_plt(struct kp_module *module, uint64_t offset)
{
    // A lazy PLT entry pushes its number, and jumps to the header, which pushes one word more.
    if (HAS(offset - 6, PUSH_GOT) && is_stub(module, offset))
        return &pushed[2];
    if ((HAS(offset, PUSH_GOT) && is_stub(module, offset + 6)) ||
        (HAS(offset - 5, PUSH_NUMBER) && HAS(offset, JMP) && HAS(offset - 11, JMP_GOT)))
        return &pushed[1];
    if (HAS(offset, JMP_GOT) || (HAS(offset, PUSH_NUMBER) && HAS(offset - 6, JMP_GOT)))
        return &pushed[0];
    return NULL;
}

const struct kp_unwind_arch kp_unwind_x86_64 = {
    .isa = &kp_isa_x86_64,
    // All but the flags and the segment registers: any other can hold a frame's address.
    .register_mask = 0xff01ff,
    .dwarf_numbers = {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, RIP, [16] = R8, R9, R10, R11, R12,
                      R13, R14, R15},
    .pc = RIP,
    .sp = RSP,
    .fp = RBP,
    .address_bits = (const uint8_t[]){0},
    .breakpoint_advance = 1,
    .at_entry = &pushed[0],
    .after_push = &pushed[1],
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
