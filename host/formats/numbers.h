// Appends numbers as text that reads back the same.
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

void kp_format_unsigned(struct kp_buffer *out, uint64_t value);
void kp_format_signed(struct kp_buffer *out, int64_t value);
// In hexadecimal, after "0x".
void kp_format_address(struct kp_buffer *out, uint64_t value, bool is_quoted);
// In the fewest digits from 15 up, as printf's %g has them; a whole number below 2^63 in full.
void kp_format_double(struct kp_buffer *out, double value);
