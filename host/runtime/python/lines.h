// The line tables of CPython's code objects.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct kp_python_lines {
    unsigned minor; // of Python's version, which decides the format
    uint32_t first_line;
    const uint8_t *bytes;
    size_t size;
};

// The line of the instruction `offset` bytes into the code; 0 if it has none, or the table is
// damaged.
uint32_t kp_python_line(const struct kp_python_lines *lines, uint32_t offset);
