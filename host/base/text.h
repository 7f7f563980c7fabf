// Names of threads, files and symbols are arbitrary bytes. This makes them text.
#pragma once

#include "base/buffer.h"

// Appends `bytes` as valid UTF-8 that a terminal only displays: each byte of an invalid sequence,
// a control character, a line break or a change of writing direction becomes \xNN.
void kp_text_printable(struct kp_buffer *out, const char *bytes, size_t size);
