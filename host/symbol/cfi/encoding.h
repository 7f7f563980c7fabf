// The DW_EH_PE_ encodings of numbers in call frame information.
#pragma once

#include "base/scan.h"

#include <dwarf.h>

// A number in a DW_EH_PE_ format of a stated size. The encoding's upper half is ignored.
static inline uint64_t kp_cfi_encoded(struct kp_scan *scan, unsigned encoding)
{
    unsigned format = encoding & 7;
    bool is_signed = encoding & DW_EH_PE_signed;
    if (format == DW_EH_PE_uleb128)
        return kp_scan_leb128(scan, is_signed);
    if (format < DW_EH_PE_udata2 || format > DW_EH_PE_udata8)
        return kp_scan_fail(scan);
    size_t size = (size_t)1 << (format - 1);
    return is_signed ? kp_scan_signed(scan, size) : kp_scan_number(scan, size);
}

// The same for an address of code, which is absolute or relative to its own position: its
// address in our memory plus `bias`.
static inline uint64_t kp_cfi_address(struct kp_scan *scan, unsigned encoding, uint64_t bias)
{
    unsigned application = encoding & 0xf0;
    if (application != DW_EH_PE_absptr && application != DW_EH_PE_pcrel)
        return kp_scan_fail(scan);
    uint64_t base = application == DW_EH_PE_pcrel ? (uintptr_t)scan->at + bias : 0;
    return base + kp_cfi_encoded(scan, encoding);
}
