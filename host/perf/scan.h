// Reads fields from bytes that are not trusted. Reading past the end gives zeros and sets
// `overrun`, so one check at the end is enough.
#pragma once

#include "perf/parse.h"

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

static inline struct kp_scan kp_scan_body(const struct perf_event_header *record)
{
    const char *start = (const char *)record;
    return (struct kp_scan){start + sizeof(*record), start + KP_MAX(record->size, sizeof(*record)),
                            false};
}

static inline size_t kp_scan_left(const struct kp_scan *scan)
{
    return (size_t)(scan->end - scan->at);
}

// NULL if there are fewer.
static inline const void *kp_scan_items(struct kp_scan *scan, uint64_t count, size_t size)
{
    const char *items = scan->at;
    if (count > kp_scan_left(scan) / size) {
        scan->overrun = true;
        scan->at = scan->end;
        return NULL;
    }
    scan->at += count * size;
    return items;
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

static inline uint64_t kp_scan_number(struct kp_scan *scan, size_t size)
{
    uint64_t value = 0;
    const void *bytes = kp_scan_items(scan, 1, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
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

// A text that ends in a zero byte; empty if there is none.
static inline const char *kp_scan_text(struct kp_scan *scan)
{
    const char *text = kp_scan_items(scan, strnlen(scan->at, kp_scan_left(scan)) + 1, 1);
    return text ? text : "";
}

// The same, padded to a size that stands before it.
static inline const char *kp_scan_sized_text(struct kp_scan *scan)
{
    struct kp_scan padded = kp_scan_of(kp_scan_bytes(scan, kp_scan_u32(scan)));
    return kp_scan_text(&padded);
}
