// CPython describes the formats in Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
#include "runtime/python/lines.h"

#include <stdbool.h>

// Pairs of an advance of the offset, and then of the line.
static uint32_t line_in_3_9(const struct kp_python_lines *lines, uint32_t offset)
{
    uint32_t line = lines->first_line;
    uint64_t start = 0;
    for (size_t at = 0; at + 1 < lines->size && (start += lines->bytes[at]) <= offset; at += 2)
        line += (uint32_t)(int8_t)lines->bytes[at + 1];
    return line;
}

// Pairs of the size of a range, and the advance to its line.
static uint32_t line_in_3_10(const struct kp_python_lines *lines, uint32_t offset)
{
    const uint8_t no_line = 0x80;
    uint32_t line = lines->first_line;
    uint64_t end = 0;
    for (size_t at = 0; at + 1 < lines->size; at += 2) {
        uint8_t advance = lines->bytes[at + 1];
        line += advance == no_line ? 0 : (uint32_t)(int8_t)advance;
        if ((end += lines->bytes[at]) > offset)
            return advance == no_line ? 0 : line;
    }
    return 0;
}

// Six bits a byte, the lowest first. The lowest bit of all is the sign.
static uint32_t signed_varint(const struct kp_python_lines *lines, size_t at)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32 && at < lines->size; shift += 6, at++) {
        value |= (uint32_t)(lines->bytes[at] & 63) << shift;
        if (!(lines->bytes[at] & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

// Only the first byte of an entry has its top bit set. That byte has the entry's form, and how many
// units of two bytes it covers.
static uint32_t line_from_3_11(const struct kp_python_lines *lines, uint32_t offset)
{
    enum {
        ONE_LINE = 10,
        NO_COLUMNS = 13,
        LONG = 14,
        NO_LOCATION = 15
    };
    uint32_t line = lines->first_line;
    uint64_t end = 0;
    for (size_t at = 0; at < lines->size; at++) {
        uint8_t head = lines->bytes[at];
        if (!(head & 0x80))
            continue;
        unsigned form = head >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG)
            line += signed_varint(lines, at + 1);
        else if (form >= ONE_LINE && form < NO_COLUMNS)
            line += form - ONE_LINE;
        if ((end += 2 * ((head & 7u) + 1)) > offset)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

uint32_t kp_python_line(const struct kp_python_lines *lines, uint32_t offset)
{
    uint32_t line = lines->minor >= 11   ? line_from_3_11(lines, offset)
                    : lines->minor == 10 ? line_in_3_10(lines, offset)
                                         : line_in_3_9(lines, offset);
    return line <= INT32_MAX ? line : 0;
}
