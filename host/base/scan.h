// The byte cursor: reads little-endian fields from bytes that are not trusted. Reading past the end
// gives zeros and sets `overrun`, so one check at the end is enough.
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct kp_bytes {
    const void *data;
    size_t size;
};

struct kp_scan {
    const char *at;
    const char *end;
    bool overrun;
};

static inline struct kp_scan kp_scan_of(struct kp_bytes bytes)
{
    const char *start = bytes.data ? bytes.data : "";
    return (struct kp_scan){start, start + (bytes.data ? bytes.size : 0), false};
}

static inline size_t kp_scan_left(const struct kp_scan *scan)
{
    return (size_t)(scan->end - scan->at);
}

// Gives up on the rest, as after a field that makes no sense. Returns 0.
static inline uint64_t kp_scan_fail(struct kp_scan *scan)
{
    scan->overrun = true;
    scan->at = scan->end;
    return 0;
}

// NULL if there are fewer.
static inline const void *kp_scan_items(struct kp_scan *scan, uint64_t count, size_t size)
{
    const char *items = scan->at;
    if (count > kp_scan_left(scan) / size) {
        kp_scan_fail(scan);
        return NULL;
    }
    scan->at += count * size;
    return items;
}

// Passes `size` bytes, or as many as there are, and gives a cursor over them.
static inline struct kp_scan kp_scan_part(struct kp_scan *scan, uint64_t size)
{
    const char *start = scan->at;
    kp_scan_items(scan, size, 1);
    return (struct kp_scan){start, scan->at, scan->overrun};
}

// None if there are fewer.
static inline struct kp_bytes kp_scan_bytes(struct kp_scan *scan, uint64_t size)
{
    const void *data = kp_scan_items(scan, size, 1);
    return (struct kp_bytes){data, data ? size : 0};
}

static inline struct kp_bytes kp_scan_rest(struct kp_scan *scan)
{
    return kp_scan_bytes(scan, kp_scan_left(scan));
}

// `size` is from 1 to 8.
static inline uint64_t kp_scan_number(struct kp_scan *scan, size_t size)
{
    uint64_t value = 0;
    const void *bytes = kp_scan_items(scan, size, 1);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static inline uint64_t kp_scan_signed(struct kp_scan *scan, size_t size)
{
    uint64_t sign = UINT64_C(1) << (8 * size - 1);
    return (kp_scan_number(scan, size) ^ sign) - sign;
}

static inline uint8_t kp_scan_u8(struct kp_scan *scan)
{
    return scan->at < scan->end ? (uint8_t)*scan->at++ : (uint8_t)kp_scan_fail(scan);
}

static inline uint64_t kp_scan_u64(struct kp_scan *scan)
{
    return kp_scan_number(scan, sizeof(uint64_t));
}

static inline uint32_t kp_scan_u32(struct kp_scan *scan)
{
    return (uint32_t)kp_scan_number(scan, sizeof(uint32_t));
}

static inline uint64_t kp_scan_u64_if(struct kp_scan *scan, uint64_t present)
{
    return present ? kp_scan_u64(scan) : 0;
}

static inline uint64_t kp_scan_leb128(struct kp_scan *scan, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = kp_scan_u8(scan);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte & 0x40 ? value | UINT64_MAX << shift << 6 : value;
    }
    return kp_scan_fail(scan);
}

static inline uint64_t kp_scan_uleb(struct kp_scan *scan)
{
    return kp_scan_leb128(scan, false);
}

static inline uint64_t kp_scan_sleb(struct kp_scan *scan)
{
    return kp_scan_leb128(scan, true);
}

// A string that ends in a zero byte; empty if there is none.
static inline const char *kp_scan_string(struct kp_scan *scan)
{
    const char *string = kp_scan_items(scan, strnlen(scan->at, kp_scan_left(scan)) + 1, 1);
    return string ? string : "";
}

// The same, padded to a size that stands before it.
static inline const char *kp_scan_sized_string(struct kp_scan *scan)
{
    struct kp_scan padded = kp_scan_of(kp_scan_bytes(scan, kp_scan_u32(scan)));
    return kp_scan_string(&padded);
}
