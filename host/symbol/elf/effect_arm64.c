// The masks are those of the Arm Architecture Reference Manual's "A64 instruction set encoding".
#include "symbol/elf/effect.h"

enum {
    SP_OR_ZERO = 31
};

static uint32_t bits(uint32_t word, unsigned first, unsigned count)
{
    return word >> first & ((1U << count) - 1);
}

static int64_t signed_bits(uint32_t word, unsigned first, unsigned count)
{
    int64_t sign = INT64_C(1) << (count - 1);
    return (bits(word, first, count) ^ sign) - sign;
}

// Register 31 is the stack pointer in some fields, and zero in those that this reads.
static uint8_t plain_register(uint32_t word, unsigned first)
{
    return bits(word, first, 5) == SP_OR_ZERO ? KP_REGISTER_NONE : (uint8_t)bits(word, first, 5);
}

static void clobber(struct kp_effect *effect, uint8_t reg)
{
    effect->clobbered |= UINT64_C(1) << reg;
}

static void load(struct kp_effect *effect, unsigned nth, uint8_t reg)
{
    if (effect->size == sizeof(uint64_t))
        effect->loaded[nth] = reg;
    else
        clobber(effect, reg);
}

// The modes 1 and 3 write the address back, after and before the access.
static void displace(struct kp_effect *effect, int64_t displacement, uint32_t mode)
{
    effect->address.constant = mode == 1 ? 0 : displacement;
    if (mode & 1) {
        effect->target = effect->address.base;
        effect->sum = KP_SUM_OF(effect->address.base, displacement);
    }
}

static void describe_pair(struct kp_effect *effect, uint32_t word)
{
    bool is_vector = bits(word, 26, 1);
    effect->size = (uint8_t)(4 << (is_vector ? word >> 30 : word >> 31));
    displace(effect, signed_bits(word, 15, 7) * effect->size, bits(word, 23, 2));
    if (bits(word, 22, 1) && !is_vector) {
        load(effect, 0, plain_register(word, 0));
        load(effect, 1, plain_register(word, 10));
    }
}

static void describe_single(struct kp_effect *effect, uint32_t word)
{
    bool is_vector = bits(word, 26, 1), loads = bits(word, 22, 2);
    uint32_t mode = bits(word, 10, 2);
    if (is_vector && bits(word, 23, 1))
        effect->size = 16;
    bool is_prefetch = !is_vector && word >> 30 == 3 && bits(word, 22, 2) == 2;
    if (bits(word, 24, 1)) {
        effect->address.constant = (int64_t)bits(word, 10, 12) * effect->size;
    } else if (!bits(word, 21, 1)) {
        displace(effect, signed_bits(word, 12, 9), mode);
    } else if (mode == 2) {
        effect->address.index = plain_register(word, 16);
        effect->address.scale = bits(word, 12, 1) ? effect->size : 1;
    } else { // an atomic operation or ldapr; else a load with pointer authentication
        loads = true;
        is_prefetch = false;
        if (mode != 0) {
            clobber(effect, effect->address.base);
            effect->address.base = KP_REGISTER_UNKNOWN;
        }
    }
    if (is_prefetch)
        effect->size = 0;
    else if (loads && !is_vector)
        load(effect, 0, plain_register(word, 0));
}

static void describe_exclusive(struct kp_effect *effect, uint32_t word)
{
    bool is_ordered = bits(word, 23, 1), loads = bits(word, 22, 1);
    uint8_t status = plain_register(word, 16);
    if (!bits(word, 21, 1)) {
        if (loads)
            load(effect, 0, plain_register(word, 0));
        else if (!is_ordered)
            clobber(effect, status);
    } else if (is_ordered) { // cas
        load(effect, 0, status);
    } else { // a pair
        effect->size = 0;
        effect->clobbered |= UINT64_C(3) << status;
        clobber(effect, plain_register(word, 0));
        clobber(effect, plain_register(word, 10));
    }
}

static void describe_access(struct kp_effect *effect, uint32_t word, uint64_t address)
{
    effect->has_address = true;
    effect->address = KP_SUM_OF(bits(word, 5, 5), 0);
    effect->size = (uint8_t)(1 << (word >> 30));
    if ((word & 0x3a000000) == 0x28000000) {
        describe_pair(effect, word);
    } else if ((word & 0x3a000000) == 0x38000000) {
        describe_single(effect, word);
    } else if ((word & 0x3f000000) == 0x08000000) {
        describe_exclusive(effect, word);
    } else if ((word & 0x3f200c00) == 0x19000000) { // ldapur, stlur
        effect->address.constant = signed_bits(word, 12, 9);
        if (bits(word, 22, 2))
            load(effect, 0, plain_register(word, 0));
    } else if ((word & 0x3b000000) == 0x18000000) { // a literal
        effect->address =
            KP_SUM_OF(KP_REGISTER_NONE, address + (uint64_t)(4 * signed_bits(word, 5, 19)));
        effect->size = 0;
        clobber(effect, plain_register(word, 0));
    } else if ((word & 0xbe000000) == 0x0c000000) { // ld1, st1 and their kin
        effect->size = 0;
        if (bits(word, 23, 1))
            clobber(effect, effect->address.base);
    } else {
        clobber(effect, effect->address.base);
        clobber(effect, plain_register(word, 0));
        clobber(effect, plain_register(word, 16));
        effect->address.base = KP_REGISTER_UNKNOWN;
    }
}

static struct kp_sum indexed(uint8_t base, uint8_t index, int64_t scale)
{
    return (struct kp_sum){base, index, KP_REGISTER_NONE, scale, 0};
}

static void describe_immediate(struct kp_effect *effect, uint32_t word, uint64_t address)
{
    uint32_t rotation = bits(word, 16, 6), last_bit = bits(word, 10, 6);
    if ((word & 0x1f000000) == 0x10000000) { // adr, adrp
        uint64_t distance = (uint64_t)(4 * signed_bits(word, 5, 19)) + bits(word, 29, 2);
        effect->sum =
            KP_SUM_OF(KP_REGISTER_NONE, word >> 31 ? (address & ~UINT64_C(0xfff)) + (distance << 12)
                                                   : address + distance);
        effect->is_narrow = false;
    } else if ((word & 0x1f800000) == 0x11000000) { // add, sub
        int64_t amount = (int64_t)bits(word, 10, 12) << (12 * bits(word, 22, 1));
        effect->sum = KP_SUM_OF(bits(word, 5, 5), bits(word, 30, 1) ? -amount : amount);
        effect->target = bits(word, 29, 1) ? effect->target : (uint8_t)bits(word, 0, 5);
    } else if ((word & 0x7f800000) == 0x52800000) { // movz
        effect->sum =
            KP_SUM_OF(KP_REGISTER_NONE, (uint64_t)bits(word, 5, 16) << (16 * bits(word, 21, 2)));
    } else if ((word & 0x3f800000) == 0x13000000 && last_bit < rotation) { // lsl, sbfiz, ubfiz
        uint32_t shift = ((word >> 31 ? 64 : 32) - rotation) % 64;
        effect->sum =
            indexed(KP_REGISTER_NONE, plain_register(word, 5), (int64_t)(UINT64_C(1) << shift));
    } else if ((word & 0xfffffc00) == 0x93407c00) { // sxtw
        effect->sum = KP_SUM_OF(plain_register(word, 5), 0);
        effect->is_narrow = true;
    } else if ((word & 0x1f800000) == 0x12000000 && bits(word, 29, 2) != 3) { // and, orr, eor
        effect->target = (uint8_t)bits(word, 0, 5);
    }
}

static void describe_arithmetic(struct kp_effect *effect, uint32_t word)
{
    uint8_t first = plain_register(word, 5), second = plain_register(word, 16);
    int64_t sign = bits(word, 30, 1) ? -1 : 1;
    uint32_t product = bits(word, 21, 3);
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) { // mov
        effect->sum = KP_SUM_OF(second, 0);
    } else if ((word & 0x1fe08000) == 0x0b000000) { // add, sub with a left shift below 32
        effect->sum = indexed(first, second, sign * (INT64_C(1) << bits(word, 10, 5)));
    } else if ((word & 0x1fe00000) == 0x0b200000) { // the same with an extended register
        effect->sum = indexed((uint8_t)bits(word, 5, 5), second, sign * (1 << bits(word, 10, 3)));
        effect->target = bits(word, 29, 1) ? effect->target : (uint8_t)bits(word, 0, 5);
    } else if ((word & 0x7f000000) == 0x1b000000 && (product <= 1 || product == 5)) { // madd
        effect->sum = indexed(plain_register(word, 10), first, bits(word, 15, 1) ? -1 : 1);
        effect->sum.factor = second;
    } else if ((word & 0x7fe00c00) == 0x1a800000) { // csel
        effect->sum = indexed(first, second, 1);
        effect->is_selection = true;
    } else if ((word & 0x1fe00000) == 0x1a400000) { // ccmp
        effect->target = KP_REGISTER_NONE;
    }
}

static bool vector_writes_general(uint32_t word)
{
    uint32_t opcode = bits(word, 16, 3);
    bool converts = (word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000;
    bool extracts = (word & 0xbfe0ec00) == 0x0e002c00;
    return extracts || (converts && opcode != 2 && opcode != 3 && opcode != 7);
}

struct kp_effect kp_effect_of_arm64(uint32_t word, uint64_t address)
{
    struct kp_effect effect = KP_NO_EFFECT;
    bool is_immediate = (word & 0x1c000000) == 0x10000000;
    if ((word & 0x0a000000) == 0x08000000) {
        describe_access(&effect, word, address);
    } else if (is_immediate || (word & 0x0e000000) == 0x0a000000) {
        effect.target = plain_register(word, 0);
        effect.sum = KP_SUM_OF(KP_REGISTER_UNKNOWN, 0);
        effect.is_narrow = !(word >> 31);
        if (is_immediate)
            describe_immediate(&effect, word, address);
        else
            describe_arithmetic(&effect, word);
    } else if ((word & 0x1c000000) == 0x14000000) { // branches and system instructions
        effect.is_padding = word == 0xd503201f;
        effect.is_system_call = (word & 0xffe0001f) == 0xd4000001;
        if (effect.is_system_call || (word & 0xffe00000) == 0xd5200000)
            clobber(&effect, effect.is_system_call ? 0 : plain_register(word, 0));
    } else if ((word & 0x0e000000) != 0x0e000000 || vector_writes_general(word)) {
        // Some instructions of SVE count or step a general register.
        clobber(&effect, plain_register(word, 0));
    }
    return effect;
}
