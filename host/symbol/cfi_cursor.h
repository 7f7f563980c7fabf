// Reads the numbers of call frame information. Reading past the end gives zeros and sets `failed`,
// so one check at the end is enough.
#pragma once

#include <dwarf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct kp_cfi_cursor {
    const uint8_t *at;
    const uint8_t *end;
    uint64_t position; // of `at`: an ELF address in .eh_frame, an offset in .debug_frame
    bool failed;
};

static inline uint64_t kp_cfi_fail(struct kp_cfi_cursor *cursor)
{
    cursor->failed = true;
    cursor->at = cursor->end;
    return 0;
}

// Passes `size` bytes, and gives a cursor over them.
static inline struct kp_cfi_cursor kp_cfi_take(struct kp_cfi_cursor *cursor, uint64_t size)
{
    if (size > (uint64_t)(cursor->end - cursor->at))
        size = kp_cfi_fail(cursor);
    struct kp_cfi_cursor taken = {cursor->at, cursor->at + size, cursor->position, cursor->failed};
    cursor->at += size;
    cursor->position += size;
    return taken;
}

// `size` is from 1 to 8.
static inline uint64_t kp_cfi_unsigned(struct kp_cfi_cursor *cursor, size_t size)
{
    struct kp_cfi_cursor bytes = kp_cfi_take(cursor, size);
    uint64_t value = 0;
    if (!bytes.failed)
        memcpy(&value, bytes.at, size);
    return value;
}

static inline uint64_t kp_cfi_signed(struct kp_cfi_cursor *cursor, size_t size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (kp_cfi_unsigned(cursor, size) ^ sign) - sign;
}

static inline uint64_t kp_cfi_leb128(struct kp_cfi_cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = kp_cfi_unsigned(cursor, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte & 0x40 ? value | UINT64_MAX << shift << 6 : value;
    }
    return kp_cfi_fail(cursor);
}

static inline uint64_t kp_cfi_uleb(struct kp_cfi_cursor *cursor)
{
    return kp_cfi_leb128(cursor, false);
}

static inline uint64_t kp_cfi_sleb(struct kp_cfi_cursor *cursor)
{
    return kp_cfi_leb128(cursor, true);
}

// A number in a DW_EH_PE_ format of a stated size. The encoding's upper half is ignored.
static inline uint64_t kp_cfi_encoded(struct kp_cfi_cursor *cursor, unsigned encoding)
{
    unsigned format = encoding & 7;
    bool is_signed = encoding & DW_EH_PE_signed;
    if (format == DW_EH_PE_uleb128)
        return kp_cfi_leb128(cursor, is_signed);
    if (format < DW_EH_PE_udata2 || format > DW_EH_PE_udata8)
        return kp_cfi_fail(cursor);
    size_t size = (size_t)1 << (format - 1);
    return is_signed ? kp_cfi_signed(cursor, size) : kp_cfi_unsigned(cursor, size);
}

// The same for an address of code, which is absolute or relative to its own place.
static inline uint64_t kp_cfi_address(struct kp_cfi_cursor *cursor, unsigned encoding)
{
    unsigned application = encoding & 0xf0;
    if (application != DW_EH_PE_absptr && application != DW_EH_PE_pcrel)
        return kp_cfi_fail(cursor);
    uint64_t base = application == DW_EH_PE_pcrel ? cursor->position : 0;
    return base + kp_cfi_encoded(cursor, encoding);
}
