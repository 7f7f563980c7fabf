// Takes DWARF's numbers and texts from bytes that may be damaged.
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

// Past its end a reader gives zeros and empty texts.
struct kp_reader {
    const char *at, *end;
};

static inline struct kp_reader kp_take_part(struct kp_reader *reader, uint64_t size)
{
    const char *start = reader->at;
    reader->at += KP_MIN(size, (uint64_t)(reader->end - start));
    return (struct kp_reader){start, reader->at};
}

static inline uint8_t kp_take_byte(struct kp_reader *reader)
{
    return reader->at < reader->end ? (uint8_t)*reader->at++ : 0;
}

static inline uint64_t kp_take_number(struct kp_reader *reader, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size && i < sizeof value; i++)
        value |= (uint64_t)kp_take_byte(reader) << (8 * i);
    return value;
}

static inline uint64_t kp_take_leb128(struct kp_reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (uint64_t shift = 0;; shift += 7) {
        uint8_t byte = kp_take_byte(reader);
        if (shift < 64)
            value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return is_signed && byte >= 0x40 && shift < 57 ? value | UINT64_MAX << (shift + 7)
                                                           : value;
    }
}

// A text that is not ended runs on past the reader's end: in an image, at most into the padding.
static inline const char *kp_take_text(struct kp_reader *reader)
{
    const char *start = reader->at;
    kp_take_part(reader, strnlen(start, (size_t)(reader->end - start)) + 1);
    return start < reader->end ? start : "";
}
